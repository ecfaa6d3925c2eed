"""Choosing the rank: solve at each, and measure how well each predicts cells that it has not seen."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wlra.model.arrays import Floats, Mask
from wlra.model.certificate import Certificate
from wlra.model.problem import Problem
from wlra.model.record import Progress, Status
from wlra.model.settings import Settings
from wlra.result import Result
from wlra.solver import solve_problem

FOLDS = 5
_FEWEST_CELLS = 5

OnProgress = Callable[[Progress], None] | None


@dataclass(frozen=True)
class HeldOut:
    """The sizes of W * (A - prediction) over cells left out of the fit. It is an estimate, not a proof."""

    rms: float
    median: float
    cells: int


@dataclass(frozen=True)
class RankTrial:
    rank: int
    result: Result
    held_out: HeldOut | None
    """None where too few cells can be spared at this rank."""


def scan_ranks(
    problem: Problem,
    ranks: Iterable[int],
    settings: Settings | None = None,
    *,
    center: bool = False,
    on_progress: OnProgress = None,
) -> list[RankTrial]:
    """Solve at each rank, whatever `problem.rank` is. Ctrl-C ends the scan with the trials so far.

    The time limit holds for each solve, and again for each rank's held-out fits together.
    """
    settings, ranks = settings or Settings(), sorted(ranks)
    folds, highest = _common_folds(problem, ranks, settings.seed)
    trials: list[RankTrial] = []
    try:
        for rank in ranks:
            ranked = replace(problem, rank=rank)
            result = solve_centered(ranked, settings, center, on_progress)
            trials.append(RankTrial(rank, result, None))
            if result.status is Status.INTERRUPTED:
                break
            if rank <= highest:
                errors = np.abs(np.concatenate(list(_held_out_errors(ranked, folds, settings, center))))
                rms = float(np.hypot.reduce(errors) / np.sqrt(len(errors)))
                trials[-1] = RankTrial(rank, result, HeldOut(rms, float(np.median(errors)), len(errors)))
    except KeyboardInterrupt:
        if not trials:
            raise
    return trials


def best_rank(trials: Iterable[RankTrial]) -> int | None:
    """The rank with the least held-out RMS, or None if fewer than two can be compared."""
    scored = [(trial.held_out.rms, trial.rank) for trial in trials if trial.held_out]
    return min(scored)[1] if len(scored) > 1 else None


def solve_centered(
    problem: Problem,
    settings: Settings,
    center: bool,
    on_progress: OnProgress = None,
    resume: Certificate | None = None,
) -> Result:
    problem = replace(problem, objective=problem.objective.centered(center))
    return Result.of(solve_problem(problem, settings, on_progress, resume))


def _common_folds(problem: Problem, ranks: list[int], seed: int) -> tuple[list[Mask], int]:
    """Folds that serve every rank up to the one returned, so that all are scored on the same cells."""
    fold_of = np.random.default_rng(seed).permutation(len(problem.values)) % FOLDS
    for rank in reversed(ranks):
        folds = [_spared(problem, fold_of == fold, rank) for fold in range(FOLDS)]
        if sum(fold.sum() for fold in folds) >= max(_FEWEST_CELLS, len(fold_of) / 20):
            return [fold for fold in folds if fold.any()], rank
    return [], 0


def _spared(problem: Problem, held: Mask, rank: int) -> Mask:
    """The held cells whose row and column keep `rank` others. No fit could predict the rest."""
    row_counts = np.bincount(problem.rows[~held], minlength=problem.shape[0])
    column_counts = np.bincount(problem.columns[~held], minlength=problem.shape[1])
    return held & (row_counts[problem.rows] >= rank) & (column_counts[problem.columns] >= rank)


def _held_out_errors(problem: Problem, folds: list[Mask], settings: Settings, center: bool) -> Iterator[Floats]:
    local = Settings(
        method="varpro", seed=settings.seed, starts=settings.starts, time_limit=settings.time_limit / FOLDS
    )
    for held in folds:
        rows, columns = problem.rows[~held], problem.columns[~held]
        values, given = problem.values[~held], problem.given[~held]
        training = replace(problem, rows=rows, columns=columns, values=values, given=given)
        # The means come from the training cells alone, or the held cells would leak into their own prediction.
        result = solve_centered(training, local, center)
        if result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        rows, columns = problem.rows[held], problem.columns[held]
        predicted = np.einsum("ek,ke->e", result.U[rows], result.V[:, columns])
        predicted += result.row_offsets[rows] + result.column_offsets[columns]
        yield problem.weights[held] * (problem.values[held] - predicted)
