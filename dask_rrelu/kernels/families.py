"""The kernels that users name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from dask_rrelu.core.errors import InputError, check_count
from dask_rrelu.kernels.profile import Profile

MAX_DEGREE = 128
MAX_DEPTH = 64


class Kernel(ABC):
    """A positive definite function of x.z, for points in the unit ball."""

    @property
    @abstractmethod
    def profile(self) -> Profile:
        """The function of x.z, in the form that tiles compute."""

    @property
    def scale(self) -> float:
        """What the kernel was divided by, to make k(x, x) = 1 on the sphere."""
        return 1.0

    def __call__(self, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The (len(x), len(z)) block of kernel values, in float64."""
        x, z = np.asarray(x), np.asarray(z)
        if x.ndim != 2 or z.ndim != 2 or x.shape[1] != z.shape[1]:
            raise InputError(f"The points have shapes {x.shape} and {z.shape}; expected two tables of equal width.")
        return self.profile.block(x, z, np.float64)


@dataclass(frozen=True)
class Polynomial(Kernel):
    """k(x, z) = sum_j coefficients[j] (x.z)^j, divided by the sum of the coefficients."""

    coefficients: Sequence[float]

    def __post_init__(self) -> None:
        try:
            values = tuple(float(value) for value in self.coefficients)
        except (TypeError, ValueError):
            values = ()
        if not (0 < len(values) <= MAX_DEGREE + 1 and min(values) >= 0 and 0 < sum(values) < np.inf):
            raise InputError(
                f"coefficients is {self.coefficients!r}; expected a list of 1 to {MAX_DEGREE + 1} finite numbers, "
                "none negative and not all 0, such as [1, 2, 1]."
            )
        object.__setattr__(self, "coefficients", values)

    @classmethod
    def binomial(cls, degree: int) -> "Polynomial":
        """k(x, z) = ((1 + x.z) / 2)^degree."""
        return cls([comb(degree, j) for j in range(check_count("degree", degree, 1, MAX_DEGREE) + 1)])

    @property
    def scale(self) -> float:
        return sum(self.coefficients)

    @property
    def profile(self) -> Profile:
        return Profile(np.divide(self.coefficients, self.scale))


@dataclass(frozen=True)
class Multinomial(Kernel):
    """The paper's kernel: k(x, z) = sum_{j <= degree} (x.z)^j, divided by degree + 1."""

    degree: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", check_count("degree", self.degree, 1, MAX_DEGREE))

    @property
    def scale(self) -> float:
        return self.degree + 1.0

    @property
    def profile(self) -> Profile:
        return Polynomial([1] * (self.degree + 1)).profile


@dataclass(frozen=True)
class Network(Kernel):
    """The kernel of networks with `depth` hidden layers: t -> 1 / (2 - t), applied `depth` times to x.z.

    From Zhang, Lee and Jordan (2016).
    """

    depth: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "depth", check_count("depth", self.depth, 1, MAX_DEPTH))

    @property
    def profile(self) -> Profile:
        # The composition collapses to (D - (D - 1) t) / (D + 1 - D t), here in partial fractions.
        return Profile(np.array([1 - 1 / self.depth, self.depth**-2]), pole=1 + 1 / self.depth)
