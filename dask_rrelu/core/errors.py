"""The errors that are meant for users: the command line prints their message and no traceback."""

import math
import re
from numbers import Integral, Real
from typing import Any

UNSCORED = "a category or a missing value that no training row had"  # why a prediction is NaN
_SECRET = re.compile(r"(?<=://)[^/@:]*:.*@|(?:(?<=http://)|(?<=https://))[^/]*@|\?.*", re.DOTALL)


class InputError(ValueError):
    """Data, a setting or a path that cannot be used. The message gives the value, what was expected and the mend."""


class ClusterError(RuntimeError):
    """The cluster cannot be reached, has no workers, or is too small for the job."""


def without_secrets(url: str) -> str:
    """A URL that is fit for a message: with no password, token or signature."""
    return _SECRET.sub("", url) if "://" in url else url


def check_number(name: str, value: Any, low: float, high: float = math.inf, *, closed: bool = False) -> float:
    """Return `value` if it is a number above `low` (or equal to it, if `closed`) and below `high`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (closed and number == low):
            return number
    limits = f"{'of at least' if closed else 'above'} {low:g}" + (f" and below {high:g}" if high < math.inf else "")
    raise InputError(f"{name} is {value!r}; expected a number {limits}.")


def check_count(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high:
        return int(value)
    raise InputError(f"{name} is {value!r}; expected a whole number from {low:,} to {high:,}.")


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise InputError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}.")
