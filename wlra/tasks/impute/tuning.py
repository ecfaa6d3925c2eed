"""Cross-validation: the columns' scales, the ridge, the relaxation, and how wide the error bars must be."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from wlra.local.models import convex
from wlra.local.models.frame import Frame
from wlra.model.arrays import Floats, Mask
from wlra.model.factors import Factors
from wlra.model.problem import Problem
from wlra.runtime.clock import Clock
from wlra.tasks.impute.filler import Filler, Relaxation
from wlra.tasks.impute.scaling import Scaling, own_units, shared_units

_FOLDS, _ENOUGH_HELD_OUT, _FEWEST_HELD_OUT = 8, 2500, 8
# In units of the least ridge that leaves no component.
_RIDGES = (0.6, 0.4, 0.27, 0.17, 0.1, *(0.1 / 2.5**step for step in range(1, 9)))
# The first is kept unless another is clearly better.
_RELAXATIONS = tuple(itertools.starmap(Relaxation, [(1, 0.5), (1, 0), (0.3, 0.5), (3, 0.5), (10, 0.5)]))
_ROUNDS, _ROUGH_GAP = 4, 0.01
_WORTHWHILE, _TIE = 0.003, 0.015
# A column's own held-out errors count beside this many of the table's.
_BORROWED_CELLS = 20
_SAMPLED_CELLS = 60_000

_Scale = Callable[[Problem], Scaling]


@dataclass(frozen=True, eq=False)
class Tuning:
    scaling: Scaling
    ridge: float
    relaxation: Relaxation = _RELAXATIONS[0]
    start: Factors | None = None
    bounded: Mask = field(default_factory=lambda: np.zeros((2, 1), bool))
    """Whether predictions stop at each column's least value, and at its greatest."""
    calibration: Floats | float = 1.0
    held_out: int = 0
    error: float = math.nan
    """The rms held-out error, in each column's standard deviations, over that of its centre alone."""

    def filler(self, fit: Factors) -> Filler:
        filler = Filler.of(self.scaling, fit, self.ridge, self.relaxation)
        limits = np.where(self.bounded, self.scaling.limits, filler.limits)
        return replace(filler, limits=limits, calibration=self.calibration)


class _Fold:
    def __init__(self, problem: Problem, held: Mask, scale: _Scale) -> None:
        training, self.test = problem.only(~held), problem.only(held)
        self.scaling = scale(training)
        self.table = self.scaling.applied(training)
        self.fitted = self.table.tempered()
        self.share = math.sqrt(1 - held.mean())
        """Of the whole table's ridge, which goes with the norm of the noise."""

    def fit(self, ridge: float, start: Factors | None, seed: int, clock: Clock) -> Factors:
        frame = Frame(self.fitted.posed(None, self.scaling.objective(ridge * self.share)))
        fits = convex.rounds(frame, frame.entered(start) if start else None, seed, clock, rough=True)
        for found in itertools.islice(fits, _ROUNDS):
            if found.bound * (1 + _ROUGH_GAP) >= found.pair.cost and found.norm <= 1.1 * frame.ridge:
                break
        return frame.fit(found.pair).factors

    def filler(self, fit: Factors, ridge: float, relaxation: Relaxation) -> Filler:
        return Filler.of(self.scaling, fit, ridge * self.share, relaxation)


class _Trial(NamedTuple):
    scale: _Scale
    folds: list[_Fold]
    fits: list[Factors]
    ridge: float
    relaxation: Relaxation
    predictions: Floats
    loss: float


def tune(problem: Problem, shared: bool, seed: int, clock: Clock, on_step: Callable[[], None]) -> Tuning:
    """Keeps the best choice so far if the clock expires."""
    sample = problem if shared else _sample_of_rows(problem, seed)
    scale: _Scale = shared_units if shared else own_units
    scaling = scale(sample)
    largest, masks = _largest_ridge(sample, scaling, seed, clock), _held_out(sample, scaling, seed)
    tuning = Tuning(scaling, largest / 2)
    if sum(mask.sum() for mask in masks) >= _FEWEST_HELD_OUT and not clock.expired:
        search = _Search(sample, scaling, masks, seed, clock, on_step)
        with suppress(TimeoutError):
            search.descend(scale, [largest * ridge for ridge in _RIDGES])
            if search.best and search.best.ridge == largest * _RIDGES[0]:
                search.descend(scale, [largest])
            if not shared:
                search.weigh_columns()
        if search.best:
            tuning, scale = search.conclusion(search.best), search.best.scale
    return tuning if sample is problem else _for_all_rows(tuning, problem, scale(problem), sample.shape[0])


def _sample_of_rows(problem: Problem, seed: int) -> Problem:
    m, n = problem.shape
    count = max(m * _SAMPLED_CELLS // len(problem.values), 50 * n)
    if 2 * count > m:
        return problem
    chosen = np.random.default_rng(seed).permutation(m) < count
    sample = problem.only(chosen[problem.rows])
    return replace(sample, shape=(count, n), rows=(np.cumsum(chosen, dtype=np.int32) - 1)[sample.rows])


def _for_all_rows(tuning: Tuning, problem: Problem, scaling: Scaling, sampled: int) -> Tuning:
    growth, start = math.sqrt(problem.shape[0] / sampled), None
    if tuning.start:
        moved, table = _moved(tuning.start, tuning.scaling, scaling), scaling.applied(problem).problem
        V, offsets = moved.V * math.sqrt(growth), moved.column_offsets
        centred = csr_array((table.values - offsets[table.columns], (table.rows, table.columns)), table.shape)
        U = centred @ np.linalg.solve(V @ V.T + tuning.ridge * growth * np.eye(len(V)), V).T
        start = Factors(U, V, np.zeros(len(U)), offsets)
    return replace(tuning, scaling=scaling, ridge=tuning.ridge * growth, start=start)


def _largest_ridge(problem: Problem, scaling: Scaling, seed: int, clock: Clock) -> float:
    frame = Frame(scaling.applied(problem).tempered().posed(None, scaling.objective(1.0)))
    return max(float(frame.given_slopes(np.array(next(convex.rounds(frame, None, seed, clock)).norm))), 1e-6)


def _held_out(problem: Problem, scaling: Scaling, seed: int) -> list[Mask]:
    """Disjoint sets of cells, as many as it takes. A column in its own units gives to each alike, and keeps two."""
    count, columns = len(problem.values), problem.columns
    order = np.random.default_rng(seed).permutation(count)
    if not scaling.shared:
        order = order[np.argsort(columns[order], kind="stable")]
    fold_of = np.empty(count, int)
    fold_of[order] = np.arange(count) % _FOLDS
    spare = (scaling.noises[columns] > 0) & (scaling.shared or np.bincount(columns)[columns] > 2)
    wanted = math.ceil(max(_ENOUGH_HELD_OUT, 0 if scaling.shared else 100 * problem.shape[1]) * _FOLDS / count)
    masks = [spare & (fold_of == fold) for fold in range(min(wanted, _FOLDS if count < 30_000 else 1))]
    return [mask for mask in masks if mask.any()]


class _Search:
    def __init__(
        self,
        problem: Problem,
        scaling: Scaling,
        masks: list[Mask],
        seed: int,
        clock: Clock,
        on_step: Callable[[], None],
    ) -> None:
        self.problem, self.masks, self.seed, self.clock, self.on_step = problem, masks, seed, clock, on_step
        cells = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self.truth, self.columns = problem.values[cells], problem.columns[cells]
        self.units = scaling.scales[self.columns] / np.minimum(scaling.weights(problem)[cells], 1)
        self.shared, self.least = scaling.shared, math.inf
        self.best: _Trial | None = None

    def losses(self, predictions: Floats) -> Floats:
        """Squares, which grow only linearly past three standard deviations so that no wild cell decides."""
        return np.hypot(3, (predictions - self.truth) / self.units) - 3

    def descend(self, scale: _Scale, ridges: list[float]) -> None:
        """Lower the ridge, each fit starting from the last, until that stops paying."""
        folds = [_Fold(self.problem, mask, scale) for mask in self.masks]
        starts: list[Factors | None] = [None] * len(folds)
        if known := self.best:
            starts = [
                _moved(fit, old.scaling, new.scaling)
                for fit, old, new in zip(known.fits, known.folds, folds, strict=True)
            ]
        least, idle = math.inf, 0
        for ridge in ridges:
            self.on_step()
            began = self.clock.elapsed
            fits = [fold.fit(ridge, start, self.seed, self.clock) for fold, start in zip(folds, starts, strict=True)]
            trial, starts = self._relaxed(scale, folds, fits, ridge), [*fits]
            idle = 0 if trial.loss < least * (1 - _WORTHWHILE) else idle + 1
            least = min(least, trial.loss)
            self._consider(trial, is_idle=bool(idle))
            is_past_best = idle > (len(folds) > 1) or trial.loss > least * (1 + _TIE)
            if is_past_best or not self.clock.affords(self.clock.elapsed - began):
                return

    def _consider(self, trial: _Trial, is_idle: bool) -> None:
        """A lower ridge wins a tie, as it serves far rows better, and those are too few to be felt here."""
        self.least = min(self.least, trial.loss)
        if trial.loss <= self.least * (1 + _TIE * (is_idle and not self.shared)):
            self.best = trial

    def _relaxed(self, scale: _Scale, folds: list[_Fold], fits: list[Factors], ridge: float) -> _Trial:
        tried = [
            np.concatenate(
                [
                    fold.filler(fit, ridge, relaxation).predict(
                        fold.table, fold.test.rows, fold.test.columns, self.clock
                    )
                    for fold, fit in zip(folds, fits, strict=True)
                ]
            )
            for relaxation in _RELAXATIONS
        ]
        losses = np.array([self.losses(predictions) for predictions in tried])
        doubts = (losses - losses[0]).std(axis=1) / math.sqrt(len(self.truth))
        at = int((losses.mean(axis=1) + doubts).argmin())
        return _Trial(scale, folds, fits, ridge, _RELAXATIONS[at], tried[at], float(losses[at].mean() + doubts[at]))

    def weigh_columns(self) -> None:
        """Search again, with each column divided by its noise: the size of its held-out errors."""
        assert self.best
        losses, n = self.losses(self.best.predictions) + 1e-300, self.problem.shape[1]
        counts = np.bincount(self.columns, minlength=n)
        logs = np.log((np.bincount(self.columns, losses, n) + losses.mean()) / (counts + 1) / losses.mean()) / 2
        levels = np.exp(np.maximum(logs * counts / (counts + 5), -3))
        ridge = self.best.ridge / np.exp(np.log(levels).mean())
        self.descend(lambda problem: own_units(problem, levels), [ridge * 2.0**-step for step in range(-1, 5)])

    def conclusion(self, best: _Trial) -> Tuning:
        errors, centres, limits = [], [], []
        for fold, fit in zip(best.folds, best.fits, strict=True):
            filler, test = fold.filler(fit, best.ridge, best.relaxation).with_noise_of(fold.table), fold.test
            errors.append(filler.errors(fold.table, test.rows, test.columns, fold.scaling.weights(test)))
            centres.append(fold.scaling.centres[test.columns])
            limits.append(fold.scaling.limits[:, test.columns])
        bounded, predictions = self._bounded(best, np.hstack(limits))
        ours, plain = (np.linalg.norm((guess - self.truth) / self.units) for guess in (predictions, np.hstack(centres)))
        calibration = self._calibration(np.abs(predictions - self.truth) / np.hstack(errors))
        scaling = best.scale(self.problem)
        start = _moved(best.fits[0], best.folds[0].scaling, scaling)
        return Tuning(
            scaling, best.ridge, best.relaxation, start, bounded, calibration, len(self.truth), float(ours / plain)
        )

    def _bounded(self, best: _Trial, limits: Floats) -> tuple[Mask, Floats]:
        """The ends of each column's range that held-out predictions did better not to pass, and those predictions."""
        n, predictions, bounded = self.problem.shape[1], best.predictions, []
        groups = self.columns * (not self.shared)
        for stop, limit in zip((np.maximum, np.minimum), limits, strict=True):
            stopped = stop(predictions, limit)
            gains = np.bincount(groups, self.losses(predictions) - self.losses(stopped), n)
            helps = (gains > 0) & (np.bincount(groups, stopped != predictions, n) >= 2)
            bounded.append(helps[np.arange(n) * (not self.shared)])
            predictions = np.where(helps[groups], stopped, predictions)
        return np.array(bounded), predictions

    def _calibration(self, ratios: Floats) -> Floats | float:
        """What the standard errors need, for 95% of held-out cells to lie within 1.96 of them."""
        n, usable = self.problem.shape[1], np.isfinite(ratios)
        ratios, columns, factors = ratios[usable], self.columns[usable], np.ones(n)
        if not ratios.any():
            return 1.0
        if not self.shared:
            squares = np.minimum(ratios, np.quantile(ratios, 0.98) or math.inf) ** 2
            sums, counts = np.bincount(columns, squares, n), np.bincount(columns, minlength=n)
            factors = np.sqrt((sums + _BORROWED_CELLS * squares.mean()) / (counts + _BORROWED_CELLS))
            # Each cell is judged by a factor that it had no part in.
            ratios /= np.sqrt(
                (sums[columns] - squares + _BORROWED_CELLS * squares.mean()) / (counts[columns] - 1 + _BORROWED_CELLS)
            )
        return factors * (float(np.quantile(ratios, 0.95, method="weibull")) or float(ratios.max())) / 1.96


def _moved(fit: Factors, old: Scaling, new: Scaling) -> Factors:
    ratios = old.scales / new.scales
    return fit._replace(V=fit.V * ratios, column_offsets=fit.column_offsets * ratios)
