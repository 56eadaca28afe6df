"""The kind of a column whose type does not tell, from a sample of its values."""

import statistics
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dask_rrelu.data.values import (
    CATEGORY,
    DATE,
    LIST,
    NUMBER,
    PLAIN_NUMBER,
    Column,
    Spelling,
    as_text,
    is_text,
    kind_of_type,
    parse_dates,
    tidy,
)

SAMPLE_VALUES = 2048  # of a whole column
_CODE = r"^(0\d+|\d{16,})$"  # digits that a float would not give back
# These two are wide on purpose: what looks like a number or a date is read as one or refused, never made a category.
_LIKE_NUMBER = PLAIN_NUMBER + r"|^[^\pL\d]*\d[\d.,'\x{2019}\pZ]*(e[-+]?\d+)?[^\pL\d]*$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LIKE_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([ T,].*)?$"
)


def sample_of(values: pa.Array, size: int) -> pa.Array:
    """Up to `size` values that are not missing, from all over the column."""

    def spread(values: pa.Array) -> pa.Array:
        return values.take(np.linspace(0, len(values) - 1, min(size, len(values))).astype(int))

    if not is_text(values.type):
        return spread(values.drop_null())
    sample = tidy(spread(values)).drop_null()
    return sample if 2 * len(sample) > size else spread(tidy(values).drop_null())


def describe(name: str, samples: list[pa.Array], spelling: Spelling, *, plain: bool = False) -> Column:
    """A column, by what most of its distinct values look like. If `plain`, one odd value makes it a category."""
    samples = [sample for sample in samples if len(sample)]
    kinds = {kind_of_type(sample.type) for sample in samples}
    if lengths := [len(row) for sample in samples if kind_of_type(sample.type) == LIST for row in sample]:
        return Column(name, LIST, spelling, statistics.median_high(lengths))
    if len(kinds) <= 1 and None not in kinds:
        return Column(name, next(iter(kinds), None) or NUMBER, spelling)
    if not all(kind_of_type(sample.type) or is_text(sample.type) for sample in samples):
        return Column(name, CATEGORY, spelling)  # it is refused if it is ever read
    words = pc.unique(pa.chunked_array([as_text(sample, name) for sample in samples], pa.large_string()))
    if not (plain or spelling.date_format):
        with suppress(pa.ArrowInvalid):  # much quicker than the patterns
            words.cast(pa.float64())
            return Column(name, NUMBER, spelling)

    def share(pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(words, pattern)).as_py() or 0

    dated = spelling.date_format and parse_dates(words, spelling).notna().mean() >= 0.5
    if dated or share(_LIKE_DATE) >= 0.5:
        return Column(name, DATE, spelling)
    numeric = share(PLAIN_NUMBER) == 1 and not holds_codes([words]) if plain else share(_LIKE_NUMBER) >= 0.5
    return Column(name, NUMBER if numeric else CATEGORY, spelling)


def holds_codes(samples: list[pa.Array]) -> bool:
    return any(pc.any(pc.match_substring_regex(words, _CODE)).as_py() for words in samples)
