"""Names and numbers from the data, as text that is fit to show."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

# Control characters are not valid in SVG, lone surrogates in no file, and overrides reverse the text after them.
_UNFIT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


def fit(name: Any) -> str:
    return _UNFIT.sub("\ufffd", str(name))


def short(name: Any, most: int = 28) -> str:
    """Long names often differ only at one end, so the middle goes."""
    text = fit(name)
    most //= 2 if any(unicodedata.east_asian_width(letter) == "W" for letter in text[:most]) else 1
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - (most + 1) // 2 :]}"


def with_units(name: str, units: str | None) -> str:
    return short(name, 40) + (f" ({short(units, 20)})" if units else "")


def number(value: float) -> str:
    """Three digits, or all that come before the point."""
    if not np.isfinite(value):
        return "undefined" if np.isnan(value) else "∞"
    return f"{value:,.0f}" if 999 < abs(value) < 1e9 else f"{value:.3g}"


def tick_names(values: Sequence[Any] | np.ndarray, most: int = 28) -> list[str]:
    """Coordinates of any kind, with dates only as precise as they need to be."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        days = values.astype("datetime64[D]")
        by_day = len(np.unique(days)) == len(values)
        return [str(text).replace("T", " ") for text in np.datetime_as_string(values, unit="D" if by_day else "m")]
    if isinstance(values, np.ndarray) and values.dtype.kind == "m":
        return [f"{hours:g} h" for hours in values / np.timedelta64(1, "h")]
    if all(hasattr(value, "calendar") for value in values):
        return [str(value).removesuffix(" 00:00:00").removesuffix(" 12:00:00") for value in values]
    return [f"{value:.7g}" if isinstance(value, float | np.floating) else short(value, most) for value in values]
