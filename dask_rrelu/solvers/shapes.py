"""The piecewise-linear families: each one's derivatives, and its first guesses from a smooth fit's tangent planes.

A row z ends in a constant 1, so that a plane is one vector. Parameters are a flat vector: the planes, then any extras.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

_KNOT_QUANTILES = (0.0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0)


class Block(NamedTuple):
    """The derivatives of some rows' scores by the parameters from `first` on. Those in no block are 0."""

    rows: np.ndarray | slice
    first: int
    jacobian: np.ndarray


class Tangents(NamedTuple):
    """A smooth fit's tangent plane at each of some rows, drawn in proportion to their weights."""

    z: np.ndarray
    planes: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.z, self.planes)

    def main_axis(self) -> tuple[np.ndarray, np.ndarray]:
        """The direction along which the fit varies most, and the rows' positions on it."""
        direction = np.linalg.svd(self.planes[:, :-1], full_matrices=False).Vh[0]
        return direction, self.z[:, :-1] @ direction


class Shape(ABC):
    n_terms: int = 1
    n_pieces: int = 1

    @abstractmethod
    def linearise(self, parameters: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        """The rows' scores, and their derivatives."""

    @abstractmethod
    def guesses(self, tangents: Tangents, rng: np.random.Generator) -> list[np.ndarray]:
        """Parameters that roughly match the smooth fit."""

    def mends(
        self, parameters: np.ndarray, z: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Ways out of a local minimum."""
        return []

    def planes(self, parameters: np.ndarray, width: int) -> np.ndarray:
        """A (terms, pieces, width) view."""
        return parameters[: self.n_terms * self.n_pieces * width].reshape(self.n_terms, self.n_pieces, width)

    def for_labels(self, scale: float) -> "Shape":
        """For labels that are divided by `scale`."""
        return self

    def finish(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        """One standard form, of the many that give the same function."""
        return parameters

    def extras(self, parameters: np.ndarray, scale: float) -> dict[str, Any]:
        """The predictor's `slope` or `clip`, from a fit of `for_labels(scale)`."""
        return {}


@dataclass(frozen=True)
class Leaky(Shape):
    """t above 0 and slope * t below, for one plane t. The slope is the last parameter, and None learns it."""

    slope: float | None

    def linearise(self, parameters: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        t = z @ parameters[:-1]
        factor = np.where(t > 0, 1, parameters[-1])
        jacobian = z * factor[:, None]
        return t * factor, [Block(slice(None), 0, np.c_[jacobian, t.clip(max=0)] if self.slope is None else jacobian)]

    def guesses(self, tangents: Tangents, rng: np.random.Generator) -> list[np.ndarray]:
        (direction, index), values = tangents.main_axis(), tangents.values
        line = np.linalg.lstsq(tangents.z, values)[0]
        found = [np.r_[line, 1 if self.slope is None else self.slope]]
        if self.slope:  # every row may lie below the kink
            found.append(np.r_[line / self.slope, self.slope])
        for knot in np.quantile(index, _KNOT_QUANTILES):
            for sign in (1, -1):
                sides = np.c_[(sign * (index - knot)).clip(min=0), (sign * (index - knot)).clip(max=0)]
                sizes = np.linalg.lstsq(sides if self.slope is None else sides @ [[1], [self.slope]], values)[0]
                if sizes[0] > 0:
                    slope = sizes[1] / sizes[0] if self.slope is None else self.slope
                    found.append(np.r_[sign * sizes[0] * np.r_[direction, -knot], slope])
        return found

    def finish(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        slope = parameters[-1]
        # A V is the same seen from its steeper side.
        return np.r_[parameters[:-1] * slope, 1 / slope] if self.slope is None and slope < -1 else parameters

    def extras(self, parameters: np.ndarray, scale: float) -> dict[str, Any]:
        return {"slope": float(parameters[-1])}


@dataclass(frozen=True)
class Ramp(Shape):
    """One plane, clipped to two levels. They are the last two parameters, and None learns them."""

    levels: tuple[float, float] | None

    def linearise(self, parameters: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        t, (low, high) = z @ parameters[:-2], parameters[-2:]
        scores = t.clip(low, high)
        jacobian = z * (scores == t)[:, None]
        return scores, [Block(slice(None), 0, jacobian if self.levels else np.c_[jacobian, t < low, t > high])]

    def guesses(self, tangents: Tangents, rng: np.random.Generator) -> list[np.ndarray]:
        (direction, index), values = tangents.main_axis(), tangents.values
        line = np.linalg.lstsq(tangents.z, values)[0]
        found = [np.r_[line, self.levels or (values.min() - 1, values.max() + 1)]]
        for ends in combinations(np.quantile(index, _KNOT_QUANTILES), 2):
            size, offset = np.linalg.lstsq(np.c_[index.clip(*ends), np.ones(len(index))], values)[0]
            found.append(np.r_[size * direction, offset, self.levels or np.sort(size * np.array(ends) + offset)])
        return found

    def for_labels(self, scale: float) -> Shape:
        return replace(self, levels=self.levels and (self.levels[0] / scale, self.levels[1] / scale))

    def extras(self, parameters: np.ndarray, scale: float) -> dict[str, Any]:
        return {"clip": self.levels or tuple((scale * parameters[-2:]).tolist())}
