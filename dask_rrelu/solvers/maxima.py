"""Sums of maxima of planes: where to start, and how to leave a local minimum."""

from dataclasses import dataclass

import numpy as np

from dask_rrelu.solvers.shapes import Block, Shape, Tangents

_CLUSTERINGS, _SWEEPS = 4, 12
_MENDS, _WORST_ROWS = 3, 6
_HINGE_SHARES = np.array([0.5, 0.2, 0.05, 0.01])  # of a piece's rows, which a new piece may take


@dataclass(frozen=True)
class Maxima(Shape):
    """A sum of `n_terms` maxima, each of `n_pieces` planes."""

    n_terms: int = 1
    n_pieces: int = 1

    def linearise(self, parameters: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, list[Block]]:
        heights = self.planes(parameters, z.shape[1]) @ z.T
        active = heights.argmax(1)
        if self.n_terms == 1:  # a row then touches one piece, and the Hessian is block diagonal
            members = (np.flatnonzero(active[0] == piece) for piece in range(self.n_pieces))
            blocks = [Block(rows, piece * z.shape[1], z[rows]) for piece, rows in enumerate(members)]
        else:
            jacobian = np.zeros((len(z), self.n_terms, self.n_pieces, z.shape[1]))
            jacobian[np.arange(len(z)), np.arange(self.n_terms)[:, None], active] = z
            blocks = [Block(slice(None), 0, jacobian.reshape(len(z), -1))]
        return heights.max(1).sum(0), blocks

    def guesses(self, tangents: Tangents, rng: np.random.Generator) -> list[np.ndarray]:
        """A true tangent plane is a sum of one piece from each term, so cluster them, a term at a time."""
        return [self._cluster(tangents.planes, rng).ravel() for _ in range(_CLUSTERINGS)]

    def mends(
        self, parameters: np.ndarray, z: np.ndarray, residuals: np.ndarray, weights: np.ndarray
    ) -> list[np.ndarray]:
        """Move the piece that would be missed least to where the residuals bend upwards most."""
        if self.n_pieces == 1:
            return []
        planes = self.planes(parameters, z.shape[1])
        heights = planes @ z.T
        leads = np.diff(np.partition(heights, -2, axis=1)[:, -2:], axis=1)[:, 0]
        uses = [np.bincount(*pair, self.n_pieces) for pair in zip(heights.argmax(1), weights * leads**2, strict=True)]
        term, spare = np.unravel_index(np.argmin(uses), planes.shape[:2])
        heights[term, spare] = -np.inf
        owners, found = heights[term].argmax(0), []
        for piece in np.flatnonzero(np.bincount(owners) > 2):
            rows = owners == piece
            gain, hinge = _best_hinge(z[rows], residuals[rows], weights[rows])
            mended = planes.copy()
            mended[term, spare] = planes[term, piece] + hinge
            found.append((gain, mended.ravel()))
        return [mended for gain, mended in sorted(found, key=lambda pair: -pair[0])[:_MENDS] if gain > 0]

    def finish(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Terms share their mean plane equally, and pieces come in the order of how many rows they hold."""
        planes = self.planes(parameters, z.shape[1])
        planes = planes - planes.mean(1, keepdims=True) + planes.mean((0, 1))
        counts = np.array([np.bincount((z @ term.T).argmax(1), minlength=self.n_pieces) for term in planes])
        planes = np.take_along_axis(planes, np.argsort(-counts, kind="stable")[..., None], 1)
        return planes[np.argsort(-planes.var(1).sum(1), kind="stable")].ravel()

    def _cluster(self, left: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centres = np.zeros((self.n_terms, self.n_pieces, left.shape[1]))
        chosen = np.zeros((self.n_terms, len(left)), int)
        for sweep in range(_SWEEPS):
            for term, own in enumerate(centres):
                left = left + own[chosen[term]]
                if not sweep:
                    own[:] = _spread_out(left, self.n_pieces, rng)
                chosen[term] = (left @ own.T - np.square(own).sum(1) / 2).argmax(1)
                members = chosen[term] == np.arange(self.n_pieces)[:, None]
                own[:] = (members @ left + 1e-9 * own) / (members.sum(1, keepdims=True) + 1e-9)
                left = left - own[chosen[term]]
        return centres


def _best_hinge(z: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """A plane h such that max(h.z, 0) explains much of the residuals, and how much."""
    shares = weights / weights.sum()
    centred = z[:, :-1] - shares @ z[:, :-1]
    # A broad bend shows in the residuals' second moments, and a far corner in the rows that are missed by most.
    bend = np.linalg.eigh((centred.T * (shares * residuals)) @ centred).eigenvectors[:, -1]
    corner = (shares * residuals.clip(min=0) ** 3) @ centred
    best = 0.0, np.zeros(z.shape[1])
    for direction in (bend, -bend, corner, *centred[np.argsort(-weights * residuals)[:_WORST_ROWS]]):
        index = z[:, :-1] @ direction
        for knot in np.quantile(index, 1 - _HINGE_SHARES):
            hinge = (index - knot).clip(min=0)
            match, size = (weights * residuals) @ hinge, weights @ hinge**2
            if match > 0 and match**2 > best[0] * size:
                best = match**2 / size, match / size * np.r_[direction, -knot]
    return best


def _spread_out(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The seeding of k-means++."""
    distances, seeds = np.full(len(points), np.inf), [points[rng.integers(len(points))]]
    while len(seeds) < count:
        distances = np.minimum(distances, np.square(points - seeds[-1]).sum(1) + 1e-300)
        seeds.append(rng.choice(points, p=distances / distances.sum()))
    return np.array(seeds)
