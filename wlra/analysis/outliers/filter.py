"""The filter: fit, set aside the rows that stand out most, and fit again; then take back those that agree after all."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median

from wlra.analysis.outliers.standing import Standing, row_sizes, standing
from wlra.errors import CellError, MethodRefused
from wlra.model.arrays import Floats, Mask
from wlra.model.factors import Factors
from wlra.model.problem import Problem
from wlra.model.settings import Settings
from wlra.runtime.clock import Clock

_LOWERED = 1e-4
_ROUNDS = 3
# A row that agrees with the fit of the others helps it, unless its scores are this many times too far.
_ABSURD = 4
_MOST_NUMBERS = 1e8

LocalFit = Callable[[Problem, Clock, Factors | None], Factors]


class Filtered(NamedTuple):
    row_weights: Floats
    fit: Factors
    notes: list[str]


class _State(NamedTuple):
    lowered: Mask
    fit: Factors
    standing: Standing


def filtered(problem: Problem, settings: Settings, start: Factors | None, fit: LocalFit, clock: Clock) -> Filtered:
    """At most the share `settings.outliers` of the rows get a weight near 0, and the rest keep exactly 1."""
    if settings.outlier_norm == "l1" and problem.values.min() < 0:
        at = problem.values.argmin()
        cell = problem.cell_name(problem.rows[at], problem.columns[at])
        raise CellError(f"the l1 filter is for rows that are histograms, but A at {cell} is {problem.values[at]:g}")
    if not problem.rank_is_free and problem.shape[0] * min(problem.rank, *problem.shape) ** 2 > _MOST_NUMBERS:
        raise MethodRefused(f"the filter for outliers needs rows x rank^2 to be at most {_MOST_NUMBERS:,.0f}")
    search = _Filter(problem, settings, fit, clock)
    best = search.taken_back(search.trimmed(start))
    notes = ["The filter for outliers was cut short, so it may have missed rows."] * clock.cut_short
    if (left_in := int((search.verdicts(best) > 1).sum()) - search.most) > 0:
        notes.append(f"{left_in:,} more row{'s' * (left_in > 1)} stood out than the share of outliers allows to lower.")
    return Filtered(search.weights(best.lowered), best.fit, notes)


class _Filter:
    def __init__(self, problem: Problem, settings: Settings, fit: LocalFit, clock: Clock) -> None:
        self.problem, self.settings, self.fit, self.clock = problem, settings, fit, clock
        self.rng, self.seen = np.random.default_rng(settings.seed), np.unique(problem.rows)
        self.most = min(math.ceil(settings.outliers * len(self.seen) - 1e-9), (len(self.seen) - 1) // 2)
        columns, positions = np.unique(problem.columns, return_inverse=True)
        self.sizes = row_sizes(
            problem, problem.values - median(problem.values, positions, np.arange(len(columns)))[positions]
        )
        self.step_seconds = 0.0

    def weights(self, lowered: Mask) -> Floats:
        """A larger row is lowered further, so that none keeps any pull."""
        usual = np.median(self.sizes[self.seen]) or self.sizes.mean() or 1.0
        weights = np.where(lowered, _LOWERED * usual / np.maximum(self.sizes, usual), 1.0)
        return np.maximum(weights, min(1e-290 / self.problem.weights.min(), 1.0))

    def worst(self, badness: Floats, above: float = 0.0) -> Mask:
        chosen = np.zeros(len(badness), bool)
        chosen[np.argsort(-badness, kind="stable")[: self.most]] = True
        return chosen & (badness > above)

    def state(self, lowered: Mask, start: Factors | None, spare: int = 0) -> _State:
        problem, settings = replace(self.problem, rank=self.problem.rank + spare), self.settings
        fit = self.fit(replace(problem, row_weights=self.weights(lowered)), self.clock.trial(0.2), start)
        fitted = self.clock.elapsed
        found = standing(problem, fit, ~lowered, settings.outliers, settings.outlier_norm, self.rng)
        self.clock.spend(1e-8 * len(problem.values) * (10 + len(fit.V) ** 2))
        self.step_seconds = self.clock.elapsed - fitted
        return _State(lowered, fit, found)

    def has_time(self, steps: int) -> bool:
        return self.clock.affords(1.5 * steps * self.step_seconds)

    def trimmed(self, start: Factors | None) -> _State:
        """The best fit of all rows but `most`. Far rows, and a cluster that wins a component, each need their start."""
        problem, nobody = self.problem, np.zeros(self.problem.shape[0], bool)
        found = [self.concentrated(self.state(self.worst(self.sizes), None))]
        if self.has_time(3):
            found.append(self.concentrated(self.state(nobody, start)))
        if self.has_time(4) and not problem.rank_is_free and problem.rank < min(problem.shape):
            suspects = self.worst(self.state(nobody, None, spare=1).standing.by_scores)
            found.append(self.concentrated(self.state(suspects, None)))
        return min(found, key=self.trimmed_cost)

    def trimmed_cost(self, state: _State) -> float:
        return float(np.sort(state.standing.misfits)[: len(state.lowered) - self.most].sum())

    def concentrated(self, state: _State) -> _State:
        for _ in range(_ROUNDS):
            by_residuals, by_scores, _ = state.standing
            lowered = self.worst(badness := np.maximum(by_residuals, np.minimum(by_scores, np.cbrt(by_scores))))
            news = (lowered & ~state.lowered & (badness > 0.8)).any()
            if (state.lowered.any() and not news) or not self.has_time(2):
                break
            # A fit that the new suspects had bent would be a poor start.
            state = self.state(lowered, state.fit if self.problem.rank_is_free else None)
        return state

    def verdicts(self, state: _State) -> Floats:
        return np.maximum(state.standing.by_residuals, np.cbrt(state.standing.by_scores / _ABSURD))

    def taken_back(self, state: _State) -> _State:
        for _ in range(_ROUNDS):
            lowered = self.worst(self.verdicts(state), above=1.0)
            if (lowered == state.lowered).all() or not self.has_time(1):
                return state._replace(lowered=lowered)
            state = self.state(lowered, state.fit)
        return state
