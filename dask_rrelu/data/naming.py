"""Finding columns and variables by name, and the user's choice of features."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dask_rrelu.core.errors import InputError
from dask_rrelu.data.table import listed

MAX_FEATURES = 20_000


class Choice(NamedTuple):
    """Data, and which of its columns or variables are features."""

    data: Any
    names: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()


def choose_features(
    data: Any, names: Sequence[str] | None = None, drop: Sequence[str] = (), categories: Sequence[str] = ()
) -> Choice:
    """An X for `fit`, from a table or a Dataset: only the features `names`, or the default ones without `drop`.

    `categories` are features whose values are names, even where they look like numbers.
    """

    def several(names: Sequence[str] | None) -> tuple[str, ...]:
        return () if names is None else tuple(map(str, [names] if isinstance(names, str | int) else names))

    return Choice(data, None if names is None else several(names), several(drop), several(categories))


class Directory:
    """Names, found exactly or else whatever their case and outer spaces."""

    def __init__(self, names: Iterable[Any], noun: str, advice: str = "") -> None:
        self._names, self._noun, self._advice = dict.fromkeys(map(str, names)), noun, advice
        self._loosely: dict[str, list[str]] = {}
        for name in self._names:
            self._loosely.setdefault(name.strip().casefold(), []).append(name)

    def get(self, name: str) -> str | None:
        close = self._loosely.get(name.strip().casefold(), [])
        return name if name in self._names else close[0] if len(close) == 1 else None

    def find(self, name: str, role: str = "") -> str:
        if (found := self.get(name)) is None:
            mend = " Name the label in y (--target)." if role == "y" else ""
            raise InputError(f"The data has no {self._noun} {name!r}. {self._contents()}{mend}{self._advice}")
        return found

    def sources(self, features: Sequence[str]) -> dict[str, list[str]]:
        """Where a model's features are: for each column or variable, the features that it must give."""
        found: dict[str | None, list[str]] = {}
        for feature in features:
            found.setdefault(self.get(feature) or self.get(split_item(feature)[0]), []).append(feature)
        if None in found:
            raise InputError(
                f"The data lacks features that the model was fitted on: {listed(found[None])}. "
                f"{self._contents()}{self._advice}"
            )
        for source, given in found.items():
            if len(plain := [feature for feature in given if self.get(feature)]) > 1:
                raise InputError(f"The model needs {listed(plain)}, but the data has only {source!r}.")
        return {str(source): given for source, given in found.items()}

    def _contents(self) -> str:
        return f"It has {listed(self._names, 20)}."


def item_names(name: str, labels: Iterable[Any]) -> list[str]:
    """The features of a list column, or of a variable with a dimension of its own."""
    return [f"{name}[{label}]" for label in labels]


def split_item(feature: str) -> tuple[str, str]:
    name, _, label = feature.rpartition("[")
    return (name, label[:-1]) if name and feature.endswith("]") else (feature, "")


def check_distinct(names: Any) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Features are matched by name, but several are called {listed(twice)}. Rename them.")


def check_width(n_features: int, n_rows: int) -> None:
    if not 0 < n_features <= MAX_FEATURES:
        raise InputError(
            f"X has {n_features} feature(s) (shape={(n_rows, n_features)}) while a minimum of 1 is required, "
            f"and {MAX_FEATURES:,} at most."
        )


def check_label_is_no_feature(label: Any, features: Iterable[str]) -> None:
    if label in features:
        raise InputError(f"The label {label!r} is among the features. Leave it out.")


def only_group(candidates: Sequence[str]) -> str | None:
    if len(candidates) > 1:
        raise InputError(
            f"Rows may be grouped by {listed(candidates)}, and the false-positive rate depends on which. Pass one as "
            "groups= (--group NAME), or groups=False (--group none) if the rows are independent."
        )
    return next(iter(candidates), None)
