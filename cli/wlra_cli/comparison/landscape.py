"""The cost as a function of the subspace, where the subspaces form a curve or a surface: k (m - k) is 1 or 2.

With m the shorter side, a subspace is one unit vector up to sign: its direction if k = 1, and else its normal.
"""

import numpy as np

from wlra.model.arrays import Floats
from wlra.model.problem import Problem

_CELLS_PER_CHUNK = 1_000_000


def has_landscape(problem: Problem) -> bool:
    return 1 <= problem.rank * (min(problem.shape) - problem.rank) <= 2 and problem.fits_dense


def direction_of(problem: Problem, U: Floats, V: Floats) -> Floats | None:
    """The unit vector that stands for these factors, with its last entry at least 0."""
    if not has_landscape(problem):
        return None
    factor = U if problem.shape[0] <= problem.shape[1] else V.T
    direction = np.linalg.svd(factor)[0][:, 0 if problem.rank == 1 else -1]
    return -direction if direction[-1] < 0 else direction


def costs_at(problem: Problem, directions: Floats) -> Floats:
    """sum_j min_v |W_j (a_j - U v)|^2 for each row of `directions`."""
    A, W = (problem.A, problem.W) if problem.shape[0] <= problem.shape[1] else (problem.A.T, problem.W.T)
    cost = _distance_to_line if problem.rank == 1 else _distance_to_plane
    chunks = np.array_split(directions, max(1, len(directions) * A.size // _CELLS_PER_CHUNK))
    with np.errstate(all="ignore"):
        return np.concatenate([cost(A, W, chunk) for chunk in chunks])


def _distance_to_line(A: Floats, W: Floats, directions: Floats) -> Floats:
    lines = directions[:, :, None] * W
    lengths = (lines**2).sum(axis=1, keepdims=True)
    along = (lines * (W * A)).sum(axis=1, keepdims=True) / np.where(lengths > 0, lengths, 1)
    return ((W * A - along * lines) ** 2).sum(axis=(1, 2))


def _distance_to_plane(A: Floats, W: Floats, normals: Floats) -> Floats:
    full = (W > 0).all(axis=0)  # Almost every plane fits a column with a missing cell exactly.
    return ((normals @ A[:, full]) ** 2 / (normals**2 @ W[:, full] ** -2.0)).sum(axis=1)


def to_disc(directions: Floats) -> Floats:
    """Lambert's equal-area map of the upper half sphere onto the unit disc."""
    return directions[:, :2] / np.sqrt(1 + directions[:, 2:])


def from_disc(points: Floats) -> Floats:
    squares = (points**2).sum(axis=1, keepdims=True)
    return np.hstack([points * np.sqrt(2 - squares), 1 - squares])
