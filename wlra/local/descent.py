"""Local search: descents and seeded restarts, on the observed entries alone."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wlra.approximate.sparse import row_space
from wlra.local import als, varpro
from wlra.local.balanced import Balanced, Side, additive_fit, balance
from wlra.local.elimination import Point, eliminate, fitted_entries, orthonormalise
from wlra.model.arrays import Floats
from wlra.model.problem import Convention, Problem
from wlra.runtime.clock import Clock

WIDE_SPREAD = 1e3
LARGE_SIDE = 200


class Fit(NamedTuple):
    U: Floats
    V: Floats
    cost: float


class _Frame(NamedTuple):
    """A problem turned so that its short side runs down the table."""

    table: Balanced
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


def descend(problem: Problem, U: Floats, clock: Clock, method: str = "varpro", tolerance: float = 0.0) -> Fit:
    """One descent from the column space of U, to a point that is stationary up to rounding.

    With a `tolerance`, it ends once steps gain less than that share of the cost.
    """
    return _sharpened(problem, _descend(problem, _start_at(problem, U), clock, method, tolerance), clock, method)


def starts(problem: Problem, method: str, seed: int, clock: Clock) -> Iterator[Fit]:
    """Descents from the leading singular subspace, then from random ones, until the clock expires. At least one."""
    table, rng = _frame(problem).table, np.random.default_rng(seed)
    m, n = table.shape
    k = min(problem.rank, m)
    thin = 4 * len(table.rows) < m * n and varpro.dense_step_in_products(table, k) is None
    for count in itertools.count():
        start: Floats = rng.standard_normal((m, k))
        if not count:
            # The noise moves the start off any saddle that a symmetry of the table puts it on.
            start = _leading_subspace(table, k, rng, clock) + 1e-2 / math.sqrt(m) * start
        if method == "varpro" and k < m:
            if table.spread > WIDE_SPREAD and count % 2:
                # Under such weights a random subspace leads to a poor minimum, and a few columns of A seldom do.
                start = table.matrix(table.values)[:, rng.choice(n, k, replace=False)].toarray()
            elif table.spread > WIDE_SPREAD:
                start = _eased_in(table, start, count // 2, clock)
            elif thin:
                start = als.along_ridge_path(table, start, clock)
        yield _sharpened(problem, _descend(problem, start, clock, method), clock, method)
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


def _leading_subspace(table: Balanced, k: int, rng: np.random.Generator, clock: Clock) -> Floats:
    """Of the table with zeros for its missing cells, and with its light entries shrunk towards zero."""
    M = table.matrix(table.values * np.minimum(table.weights / table.weights.mean(), 1))
    m = table.shape[0]
    if clock.expired and len(table.rows) > 100_000:
        return M @ rng.standard_normal((table.shape[1], k))
    if m > max(LARGE_SIDE, 2 * k):
        return row_space(M.T, k, 0.1, rng)
    gram = (M @ M.T).toarray() if 4 * len(table.rows) < m * table.shape[1] else (dense := M.toarray()) @ dense.T
    return np.linalg.eigh(gram)[1][:, : -k - 1 : -1]


def _start_at(problem: Problem, U: Floats) -> Floats:
    frame = _frame(problem)
    if frame.flipped:
        return eliminate(frame.table.transposed, frame.long.to_table(U)[0]).V
    return frame.short.to_table(U)[0]


def _eased_in(table: Balanced, U: Floats, skipped: int, clock: Clock) -> Floats:
    """Follow the minimum from level weights towards widely spread ones, whose valleys are too narrow to enter cold.

    Level weights lead every start to the same place, so later starts skip some of the stages.
    """
    stages = min(math.ceil(math.log10(table.spread) / 1.5), 12)
    for stage in range(skipped % stages, stages):
        if not clock.expired:
            with np.errstate(all="ignore"):
                U = varpro.minimise(table.reweighted(table.weights ** (stage / stages)), _basis(U), clock, 1e-3).U
    return U


def _sharpened(problem: Problem, fit: Fit, clock: Clock, method: str) -> Fit:
    """Finish a nearly exact fit under weights that make every entry count, however small or light it is."""
    weighted = problem.weights * problem.values
    if fit.cost > 1e-20 * (weighted @ weighted) or clock.expired or looks_exact(problem, fit):
        return fit
    nonzero = problem.values != 0
    logs = np.log2(np.abs(problem.values[nonzero]))
    row_logs, column_logs = additive_fit(problem.shape, problem.rows[nonzero], problem.columns[nonzero], logs)
    weights = np.exp2(np.clip(-row_logs[problem.rows] - column_logs[problem.columns], -900, 900))
    level = replace(problem, given=weights, convention=Convention.WEIGHTS)
    sharp = _descend(level, _start_at(level, fit.U), clock, method)
    sharp = _priced(problem, sharp.U, np.ascontiguousarray(sharp.V.T))
    return sharp if sharp.cost < fit.cost or looks_exact(problem, sharp) else fit


def looks_exact(problem: Problem, fit: Fit) -> bool:
    """Stricter than the checker's rule, which takes medians where this takes minima, and needs no sorting."""
    sizes = np.abs(problem.values)
    fitted = fitted_entries(problem.rows, problem.columns, fit.U, np.ascontiguousarray(fit.V.T))
    floors = []
    for lines, length in zip((problem.rows, problem.columns), problem.shape, strict=True):
        floor = np.full(length, np.inf)
        np.minimum.at(floor, lines[sizes > 0], sizes[sizes > 0])
        floors.append(floor[lines])
    return bool((np.abs(problem.values - fitted) <= 1e-10 * np.maximum(sizes, np.minimum(*floors))).all())


def _descend(problem: Problem, start: Floats, clock: Clock, method: str, tolerance: float = 0.0) -> Fit:
    frame = _frame(problem)
    table = frame.table
    if problem.rank >= table.shape[0]:
        return _lifted(problem, frame, np.eye(table.shape[0]), table.matrix(table.values).toarray().T)
    minimise = {"als": als.minimise, "varpro": varpro.minimise}[method]
    with np.errstate(all="ignore"):
        point = minimise(table, _basis(start), clock, tolerance)
        if point.deficient and not clock.expired:
            # The cost jumps up where a column loses a direction, and no derivative shows the way down.
            point = min(point, minimise(table, _basis(point.U, 1e-4), clock, tolerance), key=_cost)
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
