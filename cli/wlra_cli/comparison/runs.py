"""The pieces of work in a sweep. Each runs in a worker, and hands back only a few numbers."""

import functools
import itertools
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from wlra.errors import MethodRefused
from wlra.local.descent import starts
from wlra.local.elimination import fitted_entries
from wlra.model.arrays import Floats
from wlra.model.problem import Problem
from wlra.model.settings import Settings
from wlra.runtime.clock import Clock
from wlra.solver import solve_problem
from wlra_cli.comparison.landscape import direction_of

HEURISTICS = ("als", "varpro")
SVD = "svd"
MAX_SVD_WORK = 2e10


class Outcome(NamedTuple):
    """Where one start, or one run of a method, ended."""

    cost: float
    worst_error: float
    """The largest |A - X| / max(|A|, median nonzero |A|). It judges a start where OPT is 0 and ratios say nothing."""
    direction: Floats | None
    """The point on the landscape, if the instance has one."""


@dataclass(frozen=True)
class Run:
    outcomes: list[Outcome] = field(default_factory=list)
    status: str = "unproved"
    lower_bound: float = 0.0
    nodes: int = 0
    seconds: float = 0.0
    note: str = ""


def run(problem: Problem, method: str, settings: Settings) -> Run:
    """Run `method`; for a heuristic, make `settings.starts` random starts."""
    work = _random_starts if method in HEURISTICS else _unweighted_svd if method == SVD else _solve
    try:
        _load_compiled_code()
        started = time.perf_counter()
        return replace(work(problem, method, settings), seconds=time.perf_counter() - started)
    except MethodRefused as refusal:
        return Run(status="refused", note=str(refusal))


@functools.cache
def _load_compiled_code() -> None:
    """Keep a worker's one-off compilation out of the first row's time."""
    random = np.random.default_rng(0)
    problem = Problem.from_arrays(random.standard_normal((3, 4)), random.uniform(1, 9, (3, 4)), rank=1)
    for method in ("als", "auto", "subspace"):
        solve_problem(problem, Settings(method=method, starts=2))


def _solve(problem: Problem, method: str, settings: Settings) -> Run:
    """The sweep already fills the cores, so each solve keeps to one."""
    result = solve_problem(problem, replace(settings, method=method, starts=None, workers=1))
    note = f"chose {result.method}" if result.method != method else ""
    outcome = _outcome(problem, result.U, result.V, result.cost)
    return Run([outcome], result.status.value, result.lower_bound, result.nodes, note=note)


def _random_starts(problem: Problem, method: str, settings: Settings) -> Run:
    clock = Clock(settings.time_limit)
    descents = starts(problem, method, settings.seed, clock)
    next(descents)  # The first start is from the SVD, and would bias the share of random starts that succeed.
    outcomes = []
    for fit in itertools.islice(descents, settings.starts):
        if not clock.expired:  # A descent that was cut short has neither succeeded nor failed.
            outcomes.append(_outcome(problem, *fit))
    return Run(outcomes, "unproved" if len(outcomes) == settings.starts else "time_limit")


def _unweighted_svd(problem: Problem, _method: str, _settings: Settings) -> Run:
    m, n = problem.shape
    if not problem.fits_dense or m * n * min(m, n) > MAX_SVD_WORK:
        raise MethodRefused(f"a full SVD of a {m} x {n} table would take too long")
    left, sizes, right = np.linalg.svd(problem.A, full_matrices=False)
    U, V = left[:, : problem.rank] * sizes[: problem.rank], right[: problem.rank]
    with np.errstate(over="ignore"):
        cost = float(((problem.W * (problem.A - U @ V)) ** 2).sum())
    return Run([_outcome(problem, U, V, cost)], note="missing cells read as 0" if len(problem.values) < m * n else "")


def _outcome(problem: Problem, U: Floats, V: Floats, cost: float) -> Outcome:
    fitted = fitted_entries(problem.rows, problem.columns, np.ascontiguousarray(U), np.ascontiguousarray(V.T))
    sizes = np.abs(problem.values)
    scale = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
    return Outcome(cost, float((np.abs(problem.values - fitted) / scale).max()), direction_of(problem, U, V))
