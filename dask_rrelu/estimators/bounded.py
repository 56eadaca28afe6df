"""What the estimators with a norm bound share."""

from dataclasses import replace

from dask_rrelu.core.errors import check_count, check_number
from dask_rrelu.estimators.base import KernelMachine
from dask_rrelu.kernels import Multinomial
from dask_rrelu.kernels.families import MAX_DEGREE
from dask_rrelu.solvers.bounded import Feasibility
from dask_rrelu.tuning.settings import Settings


def ball_for_relu(epsilon: float, degree: int | None, bound: float | None) -> tuple[Multinomial, float]:
    """The kernel and the norm bound. What is None comes from the least-norm polynomial within epsilon of the ReLU."""
    degree = None if degree is None else check_count("degree", degree, 1, MAX_DEGREE)
    if degree is None or bound is None:
        from dask_rrelu.theory import least_norm_relu  # SciPy's optimisers are slow to import

        polynomial = least_norm_relu(epsilon, degree)
        degree, bound = polynomial.degree, polynomial.squared_norm if bound is None else bound
    return Multinomial(degree), check_number("norm_bound", bound, 0)


class NormBounded(KernelMachine):
    """Norms are those of the unscaled kernel, as in the paper."""

    norm_bound: float | None

    def check_parameters(self) -> Settings:
        bound = None if self.norm_bound is None else check_number("norm_bound", self.norm_bound, 0)
        return replace(super().check_parameters(), norm_bound=bound)

    def summary(self) -> str:
        if (found := self._fitted.feasibility) is None:
            return super().summary()
        norm = f"The squared norm is {self.squared_norm_:.4g}, under a bound of {self.norm_bound_:.4g}."
        hard = f" No zero row scores more than {found.violation:.1g} over epsilon."
        return f"{super().summary()}\n{norm}{hard * (self._fitted.predictor.threshold is not None)}"

    @property
    def squared_norm_(self) -> float:
        return self._feasibility.squared_norm / self.tuning_.kernel.scale

    @property
    def norm_bound_(self) -> float:
        return self._feasibility.bound / self.tuning_.kernel.scale

    @property
    def _feasibility(self) -> Feasibility:
        if self._fitted.feasibility is None:
            raise AttributeError("The model was fitted with a ridge, and not with norm_bound.")
        return self._fitted.feasibility
