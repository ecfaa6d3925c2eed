"""Local search: descents and seeded restarts, on the observed entries alone."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wlra.arrays import Floats
from wlra.clock import Clock
from wlra.problem import Problem
from wlra.search import als, varpro
from wlra.search.elimination import Point, eliminate, fitted_entries, orthonormalise
from wlra.search.table import Side, Table, balance


class Fit(NamedTuple):
    U: Floats
    V: Floats
    cost: float


class _Frame(NamedTuple):
    """A problem turned so that its short side runs down the table."""

    table: Table
    short: Side
    long: Side
    flipped: bool


_frames: WeakKeyDictionary[Problem, _Frame] = WeakKeyDictionary()


def fit_columns(problem: Problem, U: Floats) -> Fit:
    """The best V for this U."""
    table, short, long, flipped = _frame(problem)
    table, rows, columns = (table.transposed, long, short) if flipped else (table, short, long)
    scaled, shifts = rows.to_table(U)
    V = np.ldexp(columns.from_table(eliminate(table, scaled).V, U.shape[1]), shifts)
    return _priced(problem, np.array(U, dtype=float), V)


def descend(problem: Problem, U: Floats, clock: Clock, method: str = "varpro") -> Fit:
    """One descent from the column space of U, to a point that is stationary up to rounding."""
    frame = _frame(problem)
    if frame.flipped:
        start = eliminate(frame.table.transposed, frame.long.to_table(U)[0]).V
    else:
        start = frame.short.to_table(U)[0]
    return _descend(problem, frame, start, clock, method)


def starts(problem: Problem, method: str, seed: int, clock: Clock) -> Iterator[Fit]:
    """Descents from the leading singular subspace, then from random ones, until the clock expires. At least one."""
    frame, rng = _frame(problem), np.random.default_rng(seed)
    m = frame.table.shape[0]
    k = min(problem.rank, m)
    for count in itertools.count():
        start = rng.standard_normal((m, k)) if count else _leading_subspace(frame.table, k, rng, clock)
        yield _descend(problem, frame, start, clock, method)
        if clock.expired:
            return


def _frame(problem: Problem) -> _Frame:
    if problem not in _frames:
        table, rows, columns = balance(problem)
        flipped = table.shape[0] < table.shape[1]
        _frames[problem] = (
            _Frame(table, columns, rows, True) if flipped else _Frame(table.transposed, rows, columns, False)
        )
    return _frames[problem]


def _leading_subspace(table: Table, k: int, rng: np.random.Generator, clock: Clock) -> Floats:
    """A few rounds of subspace iteration on the table, with zeros for the missing cells."""
    m = table.shape[0]
    M = table.matrix(table.values * np.minimum(table.weights / table.weights.mean(), 1))
    basis = rng.standard_normal((m, min(m, k + 5)))
    for _ in range(3):
        basis = np.linalg.qr(M @ (M.T @ basis))[0]
        if clock.expired or basis.shape[1] == m:
            break
    return basis @ np.linalg.svd(np.linalg.qr(M.T @ basis, mode="r"))[2][:k].T


def _descend(problem: Problem, frame: _Frame, start: Floats, clock: Clock, method: str) -> Fit:
    table = frame.table
    if problem.rank >= table.shape[0]:
        return _lifted(problem, frame, np.eye(table.shape[0]), table.matrix(table.values).toarray().T)
    minimise = {"als": als.minimise, "varpro": varpro.minimise}[method]
    with np.errstate(all="ignore"):
        point = minimise(table, _basis(start), clock)
        if point.deficient and not clock.expired:
            # The cost jumps up where a column loses a direction, and no derivative shows the way down.
            point = min(point, minimise(table, _basis(point.U, 1e-4), clock), key=_cost)
    return _lifted(problem, frame, point.U, point.V)


def _cost(point: Point) -> float:
    return point.cost if math.isfinite(point.cost) else math.inf


def _basis(U: Floats, jitter: float = 0.0) -> Floats:
    """An orthonormal basis of the span of U, completed by arbitrary directions."""
    U = np.array(U / np.maximum(np.abs(U).max(axis=0), 1e-300), order="C")
    if jitter:
        U += jitter * np.random.default_rng(0).standard_normal(U.shape)
    orthonormalise(U)
    if not np.abs(U.T @ U - np.eye(U.shape[1])).max() < 1e-8:
        U = np.ascontiguousarray(np.linalg.qr(np.nan_to_num(U))[0])
    return U


def _lifted(problem: Problem, frame: _Frame, U: Floats, V: Floats) -> Fit:
    short, long = frame.short.from_table(U, problem.rank), frame.long.from_table(V, problem.rank)
    return _priced(problem, long, short) if frame.flipped else _priced(problem, short, long)


def _priced(problem: Problem, U: Floats, V: Floats) -> Fit:
    U = np.ascontiguousarray(U)
    with np.errstate(all="ignore"):
        residual = problem.weights * (problem.values - fitted_entries(problem.rows, problem.columns, U, V))
        cost = float(residual @ residual)
    if not math.isfinite(cost):
        return _priced(problem, np.zeros(U.shape), np.zeros(V.shape))
    return Fit(U, np.ascontiguousarray(V.T), cost)
