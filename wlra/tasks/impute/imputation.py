"""`wlra.impute`, and what it returns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from wlra.errors import InputError
from wlra.model.arrays import Floats, Indices
from wlra.model.inputs import as_problem
from wlra.model.problem import MAX_DENSE_CELLS, Convention, Problem
from wlra.model.record import Progress
from wlra.model.settings import Settings
from wlra.result import Result, new_rows
from wlra.runtime.blas import one_blas_thread
from wlra.runtime.clock import Clock
from wlra.solver import solve_problem
from wlra.tasks.impute.filler import Filler
from wlra.tasks.impute.scaling import Scaled, should_share
from wlra.tasks.impute.tuning import Tuning, tune

_FOR_TUNING = 0.45
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Imputation:
    """`result` is a fit of `scaled`, which is (A - row_offsets - centres) / scales, under `scaled_weights`."""

    result: Result
    choices: dict[str, Any]
    """What was chosen, and how well it predicted held-out cells."""
    notes: tuple[str, ...]
    seconds: float
    problem: Problem
    table: Scaled
    filler: Filler
    frame_axes: tuple[Any, Any] | None = None

    @cached_property
    def filled(self) -> Any:
        """A, with a prediction in each missing cell. A pandas frame gives a frame."""
        table = self._blank()
        table[self.problem.rows, self.problem.columns] = self.problem.values
        return self._completed(table, self.predict)

    @cached_property
    def standard_errors(self) -> Any:
        """Of predicting a new measurement of each cell, its noise included."""
        return self._completed(self._blank(), self.prediction_errors)

    def predict(self, rows: Any, columns: Any) -> Floats:
        """The cells (rows[i], columns[i]), by position from 0 or by label. An observed cell is predicted too."""
        return self._at(self.filler.predict, rows, columns)

    def prediction_errors(self, rows: Any, columns: Any) -> Floats:
        """The standard errors of `predict`."""
        return self._at(self.filler.errors, rows, columns)

    def fill(self, A: Any, weights: Any = None, *, sigma: Any = None, inverse_variance: Any = None) -> Floats:
        """New rows, filled. Their columns must be in the same order, and by default have their typical weights."""
        new, weighted = new_rows(A, weights=weights, sigma=sigma, inverse_variance=inverse_variance)
        ours, theirs = self.problem.column_labels, new.column_labels
        if new.shape[1] != self.problem.shape[1] or (ours and theirs and ours != theirs and set(ours) & set(theirs)):
            raise InputError(f"the new rows must have the same {self.problem.shape[1]} columns, in the same order")
        if not weighted:
            new = replace(new, given=self.filler.scaling.weight_units[new.columns], convention=Convention.WEIGHTS)
        return replace(self, problem=new, table=self.filler.scaling.applied(new), frame_axes=None).filled

    @property
    def centres(self) -> Floats:
        return self.filler.scaling.centres

    @property
    def scales(self) -> Floats:
        return self.filler.scaling.scales

    @property
    def row_offsets(self) -> Floats:
        return self.table.row_offsets

    @property
    def scaled(self) -> coo_array:
        return self._listed(self.table.problem.values)

    @property
    def scaled_weights(self) -> coo_array:
        return self._listed(self.table.tempered().weights)

    def _listed(self, entries: Floats) -> coo_array:
        return coo_array((entries, (self.problem.rows, self.problem.columns)), self.problem.shape, copy=True)

    def _blank(self) -> Floats:
        if not self.problem.fits_dense:
            raise InputError(f"the whole table would pass {MAX_DENSE_CELLS:,} cells; ask `predict` for those you need")
        return np.full(self.problem.shape, math.nan)

    def _completed(self, table: Floats, answer: Callable[[Indices, Indices], Floats]) -> Any:
        for first in range(0, len(table), step := 1 + _CELLS_AT_ONCE // table.shape[1]):
            rows, columns = np.nonzero(np.isnan(table[first : first + step]))
            table[first + rows, columns] = answer(first + rows, columns)
        if self.frame_axes is None:
            return table
        from pandas import DataFrame

        return DataFrame(table, *self.frame_axes)

    def _at(self, answer: Callable[[Scaled, Indices, Indices], Floats], rows: Any, columns: Any) -> Floats:
        problem = self.problem
        rows = _positions(rows, problem.shape[0], problem.row_labels, "row")
        columns = _positions(columns, problem.shape[1], problem.column_labels, "column")
        try:
            rows, columns = np.broadcast_arrays(rows, columns)
        except ValueError:
            raise InputError(
                f"rows and columns go in pairs, but have shapes {rows.shape} and {columns.shape}"
            ) from None
        with one_blas_thread():
            return answer(self.table, rows.ravel(), columns.ravel()).reshape(rows.shape)[()]

    def __repr__(self) -> str:
        (m, n), missing = self.problem.shape, math.prod(self.problem.shape) - len(self.problem.values)
        return f"Imputation({missing:,} cells of {m} x {n}, from {self.result!r})"


def impute(
    A: Any,
    weights: Any = None,
    *,
    sigma: Any = None,
    inverse_variance: Any = None,
    time_limit: float = 60.0,
    seed: int = 0,
) -> Imputation:
    """Predict the missing cells of A, with standard errors. A and its weights are as for `wlra.solve`.

    The columns may be in any units. Cross-validation chooses their scales and a ridge, and the fit under those choices
    is proved optimal. The predictions are estimates: no proof covers them.
    """
    settings = Settings(time_limit=time_limit, seed=seed)
    clock = Clock(settings.time_limit)
    problem = as_problem(A, rank=1, weights=weights, sigma=sigma, inverse_variance=inverse_variance)
    found = impute_problem(problem, replace(settings, time_limit=clock.remaining or 1e-9), sparse=hasattr(A, "tocoo"))
    return replace(found, frame_axes=(A.index, A.columns)) if hasattr(A, "iloc") else found


def impute_problem(
    problem: Problem, settings: Settings, on_progress: Callable[[Progress], None] | None = None, *, sparse: bool = False
) -> Imputation:
    """`sparse` says that the table came as a list of cells, so that its columns are likely of one kind."""
    clock = Clock(settings.time_limit)

    def on_step() -> None:
        if on_progress:
            on_progress(Progress("cross-validation", clock.elapsed, 0, 0.0, math.inf))

    with clock.catching_interrupt(), one_blas_thread(), np.errstate(all="ignore"):
        shared = should_share(problem, sparse)
        empty = np.flatnonzero(np.bincount(problem.columns, minlength=problem.shape[1]) == 0)
        if len(empty) and not (sparse or shared):
            name = repr(problem.column_labels[empty[0]]) if problem.column_labels else empty[0] + 1
            raise InputError(f"column {name} has no observed cell, so nothing says what it holds; leave it out")
        tuning = tune(problem, shared, settings.seed, stage := clock.trial(_FOR_TUNING), on_step)
        table = tuning.scaling.applied(problem)
        posed = table.tempered().posed(None, tuning.scaling.objective(tuning.ridge))
        record = solve_problem(posed, settings, on_progress, within=clock.share(0.95), start=tuning.start)
        filler = tuning.filler(record.factors).with_noise_of(table)
    choices = {
        "units": "shared" if shared else "own",
        "offsets": "both" if math.isfinite(tuning.scaling.row_prior) else "columns",
        "ridge": tuning.ridge,
        "components": int(record.V.any(axis=1).sum()),
        "tempered_rows": len(np.unique(problem.rows[posed.given < table.problem.given])),
        **tuning.relaxation._asdict(),
        "held_out_cells": tuning.held_out,
        "held_out_error": tuning.error,
    }
    notes = tuple(_notes(problem, tuning, stage.cut_short))
    return Imputation(Result.of(record), choices, notes, clock.elapsed, problem, table, filler)


def _notes(problem: Problem, tuning: Tuning, cut_short: bool) -> Iterator[str]:
    if cut_short:
        yield "Cross-validation was cut short; more time may give better fills."
    if not tuning.held_out:
        yield "No held-out cell was scored, so the ridge is a default and the standard errors are not calibrated."
    if count := problem.shape[0] - len(np.unique(problem.rows)):
        yield f"Rows with no observed cell ({count:,}) are predicted from the offsets alone."
    if count := problem.shape[1] - len(np.unique(problem.columns)):
        yield f"Columns with no observed cell ({count:,}) are taken to be like the others."
    if count := np.isnan(tuning.scaling.noises).sum():
        yield f"Columns whose few cells are all equal ({count:,}) are filled with that value, with no standard error."


def _positions(given: Any, length: int, labels: tuple[str, ...] | None, side: str) -> Indices:
    given = np.asarray(given)
    if given.dtype.kind in "UO" and labels:
        position = {label: at for at, label in enumerate(labels)}
        if len(position) < length:
            raise InputError(f"the {side} labels repeat, so give positions")
        try:
            return np.array([position[str(label)] for label in given.flat], int).reshape(given.shape)
        except KeyError as error:
            raise InputError(f"there is no {side} {error}") from None
    if given.size and (given.dtype.kind not in "iu" or given.min() < 0 or given.max() >= length):
        raise InputError(f"a {side} must be {'a label or ' * bool(labels)}a whole number from 0 to {length - 1}")
    return given.astype(int)
