"""Choosing the rank: solve at each, and measure how well each predicts cells that it has not seen."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from wlra.model.arrays import Floats, Mask
from wlra.model.centering import centered, with_means
from wlra.model.certificate import Certificate
from wlra.model.problem import Problem
from wlra.model.record import Progress, Status
from wlra.model.settings import Settings
from wlra.result import Result
from wlra.solver import solve_problem

FOLDS = 5
_FEWEST_CELLS = 5
# The robust error caps each cell's at this many medians, which is 4 sigma if they are normal.
_CAP = 6
# Held-out errors under this share of the data are rounding, and tell no rank from another.
_ROUNDING = 1e-8

OnProgress = Callable[[Progress], None] | None


@dataclass(frozen=True)
class HeldOut:
    """The sizes of W * (A - prediction) over cells left out of the fit. It is an estimate, not a proof."""

    rms: float
    median: float
    cells: int
    robust: float
    """The rms once the largest errors are capped, so that a few wild cells cannot decide it."""
    standard_error: float
    """Of `robust`."""

    @classmethod
    def of(cls, errors: Floats, rounding: float) -> "HeldOut":
        sizes, root = np.abs(errors), math.sqrt(len(errors))
        median, quartile = np.quantile(sizes, [0.5, 0.75])
        # The quartile serves where most cells are fitted exactly, as in a table of mostly zeros.
        capped = np.minimum(sizes, max(_CAP * median, quartile))
        robust = float(np.hypot.reduce(capped)) / root
        spread = robust * float(np.square(capped / robust).std()) / (2 * root) if robust else 0.0
        rms = float(np.hypot.reduce(sizes)) / root
        return cls(rms, float(median), len(sizes), robust, max(spread, rounding))


@dataclass(frozen=True)
class RankTrial:
    rank: int
    result: Result
    held_out: HeldOut | None
    """None where too few cells can be spared at this rank."""

    @property
    def least_chi_square(self) -> float | None:
        """The proved bound over the degrees of freedom: no fit of this rank has a lower reduced chi-square.

        None if there is no degree of freedom, or under a ridge, where the bound includes the penalty.
        """
        if self.result.objective.ridge or not self.result.degrees_of_freedom:
            return None
        return self.result.lower_bound / self.result.degrees_of_freedom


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
    rounding = _ROUNDING * float(np.median(np.abs(problem.weights * problem.values)))
    trials: list[RankTrial] = []
    try:
        for rank in ranks:
            ranked = replace(problem, rank=rank)
            result = solve_centered(ranked, settings, center, on_progress)
            trials.append(RankTrial(rank, result, None))
            if result.status is Status.INTERRUPTED:
                break
            if rank <= highest:
                errors = np.concatenate(list(_held_out_errors(ranked, folds, settings, center)))
                trials[-1] = RankTrial(rank, result, HeldOut.of(errors, rounding))
    except KeyboardInterrupt:
        if not trials:
            raise
    return trials


def best_rank(trials: Iterable[RankTrial]) -> int | None:
    """The lowest rank whose robust held-out error is within one standard error of the least.

    None if fewer than two ranks can be compared.
    """
    scored = {trial.rank: trial.held_out for trial in trials if trial.held_out}
    if len(scored) < 2:
        return None
    best = min(scored.values(), key=lambda held: held.robust)
    return min(rank for rank, held in scored.items() if held.robust <= best.robust + best.standard_error)


def solve_centered(
    problem: Problem,
    settings: Settings,
    center: bool,
    on_progress: OnProgress = None,
    resume: Certificate | None = None,
) -> Result:
    if not center:
        return Result.of(solve_problem(problem, settings, on_progress, resume))
    shifted, means = centered(problem)
    return Result.of(with_means(solve_problem(shifted, settings, on_progress, resume), means))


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
        if problem.fits_dense:
            # Where the fit would leave the cell empty, its column's mean stands in.
            means = result.findings.columns.means
            predicted = np.where(result.cells.undetermined_mask()[rows, columns], means[columns], predicted)
        if center:
            predicted += np.array(result.details["column_means"])[columns]
        yield problem.weights[held] * (problem.values[held] - predicted)
