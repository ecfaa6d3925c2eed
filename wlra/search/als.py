"""Alternating least squares: the best V for U, then the best U for V, and nothing else."""

from wlra.arrays import Floats
from wlra.clock import Clock
from wlra.search.elimination import Point, eliminate, orthonormalise
from wlra.search.table import Table

MAX_SWEEPS = 3000


def minimise(table: Table, U: Floats, clock: Clock) -> Point:
    """Sweep from the orthonormal U until the cost stops falling."""
    point = eliminate(table, U)
    for _ in range(MAX_SWEEPS):
        if clock.expired:
            break
        V = point.V.copy()
        orthonormalise(V)
        U = eliminate(table.transposed, V).V
        orthonormalise(U)
        trial = eliminate(table, U)
        if not trial.cost < point.cost:
            break
        point = trial
    return point
