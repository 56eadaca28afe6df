"""What a report draws, as sums and samples that merge over partitions and do not grow with the rows."""

from typing import NamedTuple

import numpy as np

from dask_rrelu.core.group_table import GroupTable, merge_tables, sum_by, tabulate
from dask_rrelu.core.hashing import scramble
from dask_rrelu.core.metrics import Sums
from dask_rrelu.core.partitions import add, join, select
from dask_rrelu.core.records import Axis

SAMPLE_ROWS = 20_000
MAP_CELLS = 144  # along each side
_MAP_PERIODS = 24
_BINS_PER_E = 64
_REACH = 1e9  # distances from the threshold are told apart from scale / _REACH to scale * _REACH
_SIDE = int(_BINS_PER_E * np.arcsinh(_REACH**2))
_NORTHINGS = ("lat", "latitude", "rlat", "grid_latitude", "y", "northing", "south_north")
_EASTINGS = ("lon", "long", "longitude", "rlon", "grid_longitude", "x", "easting", "west_east")


class ScoreBins(NamedTuple):
    """Bins that widen with their distance from the threshold, so that one pass needs no range. One edge is on it."""

    threshold: float
    clip: tuple[float, float]

    @property
    def upper_edges(self) -> np.ndarray:
        return self.threshold + self._unit * np.sinh(np.arange(-_SIDE, _SIDE + 1) / _BINS_PER_E)

    def tally(self, scores: np.ndarray, labels: np.ndarray) -> "ScoreSums":
        steps = np.ceil(_BINS_PER_E * np.arcsinh((scores - self.threshold) / self._unit))
        positive = labels != 0
        columns = ~positive, positive, positive * (scores.clip(*self.clip) - labels) ** 2, labels**2
        return ScoreSums(*sum_by(steps.clip(-_SIDE, _SIDE).astype(int) + _SIDE, columns, 2 * _SIDE + 1).T)

    @property
    def _unit(self) -> float:
        return (self.clip[1] if 0 < self.clip[1] < np.inf else 1) / _REACH


class ScoreSums(NamedTuple):
    zeros: np.ndarray
    positives: np.ndarray
    loss_if_predicted: np.ndarray
    loss_if_missed: np.ndarray


class Pairs(NamedTuple):
    """The rows of lowest hash: a uniform sample, and the same one under any partitioning."""

    hashes: np.ndarray
    true: np.ndarray
    predicted: np.ndarray


class Side(NamedTuple):
    """One dimension of a grid, sorted or coarsened into bins."""

    axis: Axis
    stride: int  # rows from one entry to the next
    bins: np.ndarray  # of each entry

    @property
    def n_bins(self) -> int:
        return int(self.bins.max()) + 1

    @property
    def firsts(self) -> np.ndarray:
        """The coordinate at which each bin starts."""
        order = np.argsort(self.axis.values) if self.axis.is_time else np.arange(len(self.bins))
        return self.axis.values[order[np.unique(self.bins[order], return_index=True)[1]]]

    def locate(self, ids: np.ndarray) -> np.ndarray:
        return self.bins[ids.astype(np.int64) // self.stride % len(self.bins)]


class Layout(NamedTuple):
    """How rows are binned. A model with no threshold has no `scores`, and flat rows have no `time` or `plane`."""

    scores: ScoreBins | None
    time: Side | None
    plane: tuple[Side, Side] | None  # a map's vertical and horizontal sides


class Detail(NamedTuple):
    pairs: Pairs
    scores: ScoreSums | None
    times: GroupTable | None
    cells: Sums | None


def lay_out(scores: ScoreBins | None, grid: tuple[Axis, ...]) -> Layout:
    """A map takes two dimensions of space and pools the rest. With only one, it shows that against time."""
    sizes = [len(axis.values) for axis in grid]

    def side(dim: int, most: int) -> Side:
        axis, size = grid[dim], sizes[dim]
        ranks = np.argsort(np.argsort(axis.values)) if axis.is_time else np.arange(size)
        return Side(axis, int(np.prod(sizes[dim + 1 :])), ranks // -(-size // most))

    def compass(dim: int) -> int:
        return (grid[dim].name.lower() in _EASTINGS) - (grid[dim].name.lower() in _NORTHINGS)

    varying = [dim for dim, size in enumerate(sizes) if size > 1]
    time = next((dim for dim in varying if grid[dim].is_time), None)
    space = sorted((dim for dim in varying if dim != time), key=lambda dim: (not compass(dim), -sizes[dim]))
    sides = [side(dim, MAP_CELLS) for dim in sorted(space[:2], key=lambda dim: (compass(dim), dim))]
    sides += [] if time is None else [side(time, _MAP_PERIODS)]
    plane = (sides[0], sides[1]) if len(sides) > 1 else None
    return Layout(scores, None if time is None else side(time, 1)._replace(bins=_days(grid[time].values)), plane)


def _days(times: np.ndarray) -> np.ndarray:
    """Each step's rank. Dates count by the day, as groups do, or hours would pass for independent."""
    if times.dtype.kind == "M":
        times = times.astype("datetime64[D]")
    elif hasattr(times[0], "toordinal"):
        times = np.array([time.toordinal() for time in times])
    return np.unique(times, return_inverse=True)[1]


def gather_detail(ids: np.ndarray, scores: np.ndarray, sums: Sums, layout: Layout) -> Detail:
    ids, scores, sums = ids[sums.rows], scores[sums.rows].astype(float), select(sums, sums.rows)
    counts = times = cells = None
    pairs = Pairs(scramble(ids, 1), sums.true, sums.predicted)
    if layout.scores:
        counts = layout.scores.tally(scores, sums.true)
        pairs = select(pairs, (sums.true != 0) | (sums.predicted != 0))  # or true zeros would crowd out the rest
    if layout.time:
        times = tabulate(layout.time.locate(ids).astype(np.uint64), np.stack(sums).T)
    if layout.plane:
        down, across = layout.plane
        flat = sum_by(down.locate(ids) * across.n_bins + across.locate(ids), sums, down.n_bins * across.n_bins)
        cells = Sums(*flat.T.reshape(-1, down.n_bins, across.n_bins))
    return Detail(_lowest(pairs), counts, times, cells)


def merge_detail(left: Detail, right: Detail) -> Detail:
    times = merge_tables(left.times, right.times) if left.times and right.times else None
    pairs = _lowest(join([left.pairs, right.pairs]))
    return Detail(pairs, add(left.scores, right.scores), times, add(left.cells, right.cells))


def _lowest(pairs: Pairs) -> Pairs:
    if len(pairs.hashes) <= SAMPLE_ROWS:
        return pairs
    return select(pairs, pairs.hashes < np.partition(pairs.hashes, SAMPLE_ROWS)[SAMPLE_ROWS])
