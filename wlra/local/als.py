"""Alternating least squares: the best V for U, then the best U for V, and nothing else."""

from collections.abc import Iterator

import numpy as np

from wlra.local.balanced import Balanced
from wlra.local.elimination import Point, eliminate, orthonormalise
from wlra.local.grams import grams
from wlra.model.arrays import Floats
from wlra.runtime.clock import Clock

MAX_SWEEPS = 3000
RIDGE_SWEEPS = 40


def steps(table: Balanced, U: Floats, clock: Clock, tolerance: float = 0.0) -> Iterator[Point]:
    """Sweep from the orthonormal U until a sweep gains no more than `tolerance` of the cost."""
    yield (point := eliminate(table, U))
    for _ in range(MAX_SWEEPS):
        if clock.expired:
            break
        clock.spend(2 * table.pass_seconds(U.shape[1]))
        V = point.V.copy()
        orthonormalise(V)
        U = eliminate(table.transposed, V).V
        orthonormalise(U)
        trial = eliminate(table, U)
        if not trial.cost < (1 - tolerance) * point.cost:
            break
        yield (point := trial)


def along_ridge_path(table: Balanced, U: Floats, clock: Clock) -> Floats:
    """A start for a large sparse table: sweeps under a penalty on both factors, which fades to nothing.

    Without it, a few of the many thinly observed lines settle on huge values early, and trap the descent.
    """
    squares, pulls = table.matrix(table.weights**2), table.matrix(table.weights**2 * table.values)
    k = U.shape[1]
    for _ in range(2):
        U, R = np.linalg.qr(pulls @ np.linalg.qr(pulls.T @ U)[0])
    strengths = np.linalg.svd(R, compute_uv=False)
    if not strengths[0] > 0:
        return U
    U = U * np.sqrt(strengths[0] / squares.data.mean())
    for ridge in np.geomspace(0.5 * strengths[0], max(0.01 * strengths[-1], 1e-8 * strengths[0]), RIDGE_SWEEPS):
        if clock.expired:
            break
        for weights, targets in ((squares.T, pulls.T), (squares, pulls)):
            U = np.linalg.solve(grams(weights, U) + ridge * np.eye(k), (targets @ U)[:, :, None])[:, :, 0]
    return U
