"""From training rows to a piecewise-linear model: tangent planes of a kernel fit start it, and passes refine it."""

from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dask_rrelu.cluster.blas import serial_blas
from dask_rrelu.cluster.rows import in_memory
from dask_rrelu.core.partitions import Batch, Points, select
from dask_rrelu.core.protocol import Rows
from dask_rrelu.core.records import Convergence, Step, Tuning
from dask_rrelu.kernels import Kernel, Network
from dask_rrelu.kernels.piecewise import PiecewiseLinear, with_indicators
from dask_rrelu.losses import Loss
from dask_rrelu.solvers.gauss_newton import Design, State, descend, measure, reweighted
from dask_rrelu.solvers.landmark import solve_landmark
from dask_rrelu.solvers.problem import Control, Log, Problem
from dask_rrelu.solvers.sampling import choose_basis, pilot
from dask_rrelu.solvers.shapes import Shape, Tangents
from dask_rrelu.tuning.gradients import ray_gradients
from dask_rrelu.tuning.learning import Learned
from dask_rrelu.tuning.plan import Objective
from dask_rrelu.tuning.search import Training
from dask_rrelu.tuning.whitening import Whitening, fit_whitening

MAX_PLANES, MAX_PARAMETERS = 100, 2048  # a pass returns the square of the latter
_SAMPLE_ROWS, _ROWS_A_PARAMETER, _TANGENT_ROWS = 20_000, 60, 2000
_LANDMARKS, _RIDGE = 384, 0.1
_FINALISTS, _TRIAL_PASSES, _TRIAL_GAIN = 4, 30, 3e-4
_CORNER = 1e-3  # of a typical label's distance from the median: where the absolute and quantile losses are rounded


class Scaling(NamedTuple):
    """How rows become a `Design`."""

    whitening: Whitening
    loss: Loss
    label_scale: float
    weight_scale: float
    corner: float


@serial_blas()  # passes call BLAS from every thread
def recover(shape: Shape, training: Training, control: Control) -> Learned:
    survey, objective = training.survey, training.objective
    width = len(survey.had_nan) + int(survey.had_nan.sum()) + 1
    size = shape.n_terms * shape.n_pieces * width
    scaling, scaled = _scaling(training), shape.for_labels(objective.scale)
    weights = survey.sample.weights / survey.probability
    sample = select(survey.sample._replace(weights=weights), slice(max(_SAMPLE_ROWS, _ROWS_A_PARAMETER * size)))
    design = _design(sample, scaling._replace(weight_scale=sample.weights.mean()))
    kernel = objective.settings.kernel or Network(1)
    if (state := control.memory.recall("pieces")) is None:
        control.observer.phase("Finding the pieces")
        rng = np.random.default_rng(control.seed)
        state = _search(scaled, design, _tangents(sample, design.z, objective, kernel, rng), rng), ()
    control.observer.phase("Refining")
    rows = training.rows.map(_design, training.rows.share(scaling)).keep(survey.n_rows * 8 * (width + 4))
    parameters, convergence = _refine(rows, scaled, state[0], state[1], width, control)
    parameters = shape.finish(parameters, design.z)
    planes = scaling.whitening.undo(objective.scale * shape.planes(parameters, width))
    predictor: Any = PiecewiseLinear(*planes, survey.had_nan, **shape.extras(parameters, objective.scale))
    tuning = Tuning(kernel, _RIDGE, min(_LANDMARKS, len(sample.ids)), width, ())
    return Learned(predictor, convergence, tuning, _importances(predictor, sample))


def _scaling(training: Training) -> Scaling:
    objective, tally = training.objective, training.strata.tally
    distances = np.abs(training.survey.sample.labels - objective.offset) / objective.scale
    corner = _CORNER * (float(np.median(distances[distances > 0])) if distances.any() else 1)
    whitening = fit_whitening(training.rows, training.survey)
    return Scaling(whitening, objective.settings.loss, objective.scale, tally.mean_weight, corner)


def _design(batch: Batch, scaling: Scaling) -> Design:
    labels, weights = batch.labels.astype(float) / scaling.label_scale, batch.weights / scaling.weight_scale
    terms = scaling.loss.terms(labels, weights, scaling.label_scale).anchored(0, scaling.corner)
    return Design(scaling.whitening(batch.features), terms)


def _tangents(sample: Batch, z: np.ndarray, objective: Objective, kernel: Kernel, rng: np.random.Generator) -> Tangents:
    """Fit F(u) = |u| f(u / |u|), for u = (x, 1). It scales as a ReLU does, so its gradient is its tangent plane."""
    n_rows, shares = len(z), sample.weights / sample.weights.sum()
    shrink = np.r_[np.full(z.shape[1] - 1, (z.shape[1] - 1) ** -0.5), 1]
    radius = np.linalg.norm(z * shrink, axis=1)
    points = (z * shrink / radius[:, None]).astype(np.float32)
    terms = objective.terms(sample.labels, n_rows * shares / _RIDGE).at_radius(radius)
    rows = Points(sample.ids, points, terms, np.full(n_rows, 1 / n_rows))
    problem = Problem(in_memory(rows, n_rows), n_rows, rows, kernel)
    control = Control(tol=0.05, max_iter=12, seed=int(rng.integers(2**63)), rough=True)
    start = pilot(problem, _LANDMARKS, control.seed)
    basis = choose_basis(problem, min(_LANDMARKS, n_rows), start, control)
    expansion = solve_landmark(problem, basis, control, start).expansion
    drawn = rng.choice(n_rows, min(_TANGENT_ROWS, 4 * n_rows), p=shares)
    planes = shrink * ray_gradients(expansion, points[drawn])
    planes[:, -1] += objective.offset / objective.scale
    return Tangents(z[drawn], planes)


def _search(shape: Shape, design: Design, tangents: Tangents, rng: np.random.Generator) -> np.ndarray:
    """The best local minimum on the sample."""

    def settle(start: np.ndarray, passes: int = _TRIAL_PASSES) -> State:
        for state in islice(descend(partial(measure, design, shape), shape, start, design.z.shape[1]), passes):
            if state.gain <= _TRIAL_GAIN:
                break
        return state

    guesses = sorted(shape.guesses(tangents, rng), key=lambda guess: settle(guess, 1).objective)
    best = min(map(settle, guesses[:_FINALISTS]), key=lambda state: state.objective)
    for _ in range(shape.n_terms * shape.n_pieces):
        residuals = reweighted(design.terms, shape.linearise(best.parameters, design.z)[0])
        mended = map(settle, shape.mends(best.parameters, design.z, *residuals))
        wanted = best.objective - _TRIAL_GAIN * best.noise
        if not (better := next((state for state in mended if state.objective < wanted), None)):
            break
        best = better
    return best.parameters


def _refine(
    rows: Rows[Design], shape: Shape, start: np.ndarray, steps: tuple[Step, ...], width: int, control: Control
) -> tuple[np.ndarray, Convergence]:
    log = Log("Gauss-Newton", control, steps)
    if steps and log.converged:
        return start, log.convergence()
    for state in descend(partial(rows.sum, measure, shape), shape, start, width):
        objective = float(np.exp(state.objective))
        log.record(state.gain * objective, objective)
        done = log.converged or log.exhausted
        control.memory.remember("pieces", (state.parameters, log.steps), now=done)
        if done:
            break
    return state.parameters, log.convergence()


def _importances(predictor: PiecewiseLinear, sample: Batch) -> np.ndarray:
    """Each feature's share of the mean squared first-order effect of moving it away from its mean."""
    columns, allows_nan = with_indicators(sample.features, predictor.allows_nan), predictor.allows_nan
    terms = zip(predictor.coefficients, predictor.intercepts, strict=True)
    gradients = sum(slopes[(columns @ slopes.T + intercepts).argmax(1)] for slopes, intercepts in terms)
    effects = gradients * (columns - np.average(columns, 0, sample.weights))
    effects[:, np.flatnonzero(allows_nan)] += effects[:, len(allows_nan) :]
    sizes = sample.weights @ np.square(effects[:, : len(allows_nan)])
    return sizes / (sizes.sum() or 1)
