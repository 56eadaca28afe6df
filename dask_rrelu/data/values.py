"""A column's values as numbers. Every reader goes through here, so that all of them agree."""

import hashlib
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dask_rrelu.core.errors import InputError

NUMBER, DATE, CATEGORY, LIST = "number", "date", "category", "list"
WHOLE = "whole"  # integers or booleans, none missing, that keep their type
LABEL_TYPES: dict[str, Any] = {NUMBER: np.float64, DATE: "datetime64[us]", CATEGORY: object, LIST: np.float64}

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None"])
PLAIN_NUMBER = r"(?i)^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?|true|false)$"


class Spelling(NamedTuple):
    """How text writes its numbers and dates."""

    decimal: str = "."
    date_format: str | None = None  # as for strptime; None is ISO 8601


class Column(NamedTuple):
    """How to read one column."""

    name: str
    kind: str
    spelling: Spelling = Spelling()
    width: int = 1  # the features that it gives, which for a list is its length


def as_arrow(values: np.ndarray | pd.Series) -> pa.Array:
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: a column has the type {values.dtype}; expected real numbers.")
    if isinstance(values.dtype, pd.SparseDtype):
        values = np.asarray(values)
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.dtype.categories, pd.IntervalIndex):
        values = pd.Series(values).cat.rename_categories(str)  # as pandas.cut makes
    if isinstance(values, np.ndarray) and len(values) and isinstance(values[0], pd.Period):
        values = pd.Series(values)  # which finds their type
    if isinstance(values, np.ndarray) and values.dtype.kind in "TU":
        values = values.astype(object)
    try:
        return whole(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # a mixture of types, such as numbers and one word
        return pa.array(list(map(str, values)), mask=np.asarray(pd.isna(values)))


def whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    values = values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def kind_of_type(dtype: pa.DataType) -> str | None:
    """None if only the values can tell."""
    is_a = pa.types
    if is_a.is_integer(dtype) or is_a.is_floating(dtype) or is_a.is_boolean(dtype) or is_a.is_decimal(dtype):
        return NUMBER
    if is_a.is_duration(dtype) or is_a.is_time(dtype):
        return NUMBER
    if is_a.is_timestamp(dtype) or is_a.is_date(dtype) or _is_period(dtype):
        return DATE
    if is_a.is_list(dtype) or is_a.is_large_list(dtype) or is_a.is_fixed_size_list(dtype):
        return LIST
    return CATEGORY if is_a.is_dictionary(dtype) else None


def as_features(values: pa.Array, column: Column, first: int) -> np.ndarray:
    """Floats: a number as it is, a date in seconds, a category as its key. `first` is the first row's number."""
    if column.kind == LIST:
        return _lists(values, column, first)
    if column.kind == DATE:
        return (_dates(values, column, first) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return _keys(values, column) if column.kind == CATEGORY else _numbers(values, column, first)


def as_labels(values: pa.Array, column: Column, first: int) -> np.ndarray:
    """Values that a person can read: numbers, dates or text. A missing one is NaN, NaT or None."""
    if column.kind == CATEGORY:
        return as_text(values, column.name).to_numpy(zero_copy_only=False)
    if column.kind == WHOLE:
        return values.to_numpy(zero_copy_only=False)
    return _dates(values, column, first) if column.kind == DATE else as_features(values, column, first)


def is_text(dtype: pa.DataType) -> bool:
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype)


def _is_period(dtype: pa.DataType) -> bool:
    return getattr(dtype, "extension_name", None) == "pandas.period"


def tidy(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(text, _MISSING), None, text)


def as_text(values: pa.Array, name: str) -> pa.Array:
    try:
        return tidy(values.cast(pa.large_string()))
    except pa.ArrowException as error:
        raise InputError(
            f"Column {name!r} has the type {values.type}; expected numbers, dates or text. Convert or drop it."
        ) from error


def _keys(values: pa.Array, column: Column) -> np.ndarray:
    """52 bits of a hash of the text, which a float64 holds exactly. Stored models depend on it."""
    coded = as_text(values, column.name).dictionary_encode()
    # Readers differ on whether a code is 1 or 1.0, on True or true, and on how accents are composed.
    words = pc.replace_substring_regex(coded.dictionary, r"^(-?\d+)\.0+$", r"\1").to_pylist()
    words = [
        word.lower() if word.lower() in ("true", "false") else unicodedata.normalize("NFC", word) for word in words
    ]
    digests = b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
    keys = np.r_[np.frombuffer(digests, "<u8") >> np.uint64(12), np.nan]
    return keys[coded.indices.fill_null(-1).to_numpy()]


def _numbers(values: pa.Array, column: Column, first: int) -> np.ndarray:
    if pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if pa.types.is_duration(values.type):
        return values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    if pa.types.is_time(values.type):
        return values.cast(pa.time64("ns")).cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e9
    comma = column.spelling.decimal == "," and kind_of_type(values.type) != NUMBER
    if not comma:
        try:
            return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except pa.ArrowException:
            pass  # words for "missing", booleans, or a mistake
    given = text = as_text(values, column.name)
    if comma:  # a point is then a mark of thousands or a slip, and is refused
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    if (row := pc.index(pc.match_substring_regex(text, PLAIN_NUMBER), False).as_py()) >= 0:
        raise InputError(_not_a_number(given[row].as_py(), column, first + row))
    truth = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
    return pc.coalesce(truth.cast(text.type), text).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _not_a_number(word: str, column: Column, row: int) -> str:
    mend = "Mend the value, or leave it empty if it is missing."
    if re.fullmatch(r"\W*\d[\d\W]*([eE][-+]?\d+)?", word):
        point = column.spelling.decimal == "."
        mend = f"Write it with a decimal {'point' if point else 'comma'}, and with no mark of thousands or unit."
        mend += " For a decimal comma, pass decimal=',' (--decimal ,)." if point and "," in word else ""
    return (
        f"Column {column.name!r} is {word!r} in row {row}; expected a number. {mend} To fit on a feature as a "
        "category, name it in --categories or give it pandas' category type."
    )


def parse_dates(words: pa.Array, spelling: Spelling) -> pd.DatetimeIndex:
    try:
        return pd.to_datetime(words.to_pylist(), format=spelling.date_format or "ISO8601", utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"date_format is {spelling.date_format!r}; expected one such as '%d/%m/%Y'.") from error


def _dates(values: pa.Array, column: Column, first: int) -> np.ndarray:
    """In UTC, if they have a time zone."""
    if _is_period(values.type):
        values = pa.array(values.to_pandas().dt.start_time)
    if kind_of_type(values.type) == DATE:
        return values.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
    coded = as_text(values, column.name).dictionary_encode()
    parsed = parse_dates(coded.dictionary, column.spelling).tz_localize(None).to_numpy("datetime64[us]")
    dates = np.r_[parsed, np.datetime64("NaT", "us")][coded.indices.fill_null(-1).to_numpy()]
    if (bad := np.isnat(dates) & coded.is_valid().to_numpy(zero_copy_only=False)).any():
        row = int(np.argmax(bad))
        raise InputError(
            f"Column {column.name!r} is {coded[row].as_py()!r} in row {first + row}; expected a date as "
            f"{column.spelling.date_format or 'YYYY-MM-DD'}. Mend it, or give the order of day and month in "
            "date_format (--date-format), such as '%d/%m/%Y'."
        )
    return dates


def _lists(values: pa.Array, column: Column, first: int) -> np.ndarray:
    """One row a list, of NaN if the list is missing."""
    if values.null_count == len(values):
        return np.full((len(values), column.width), np.nan)
    if kind_of_type(values.type) != LIST or kind_of_type(values.type.value_type) != NUMBER:
        raise InputError(f"Column {column.name!r} has the type {values.type}; expected lists of numbers.")
    lengths = pc.list_value_length(values)
    if (row := pc.index(pc.not_equal(lengths, column.width), True).as_py()) >= 0:
        raise InputError(
            f"Column {column.name!r} has {lengths[row]} numbers in row {first + row}; expected {column.width} in "
            "every row. Mend the list, or make it null if it is missing."
        )
    present = _numbers(values.flatten(), column, first).reshape(len(values) - values.null_count, column.width)
    if not values.null_count:
        return present
    rows = np.full((len(values), column.width), np.nan, present.dtype)
    rows[values.is_valid().to_numpy(zero_copy_only=False)] = present
    return rows
