"""A table with one line a row: which columns are names, and which are values."""

from dataclasses import replace

import numpy as np

from wlra.errors import InputError
from wlra.files import limits, suspicion
from wlra.files.grid import SAMPLE_ROWS, Grid
from wlra.files.layout import Beside, Contents, Layout, Row, Source
from wlra.files.selection import abridged, choose_columns, listed_columns
from wlra.files.writing import from_text
from wlra.model.table import Labels, Table


def wide_contents(grid: Grid, layout: Layout, beside: Beside | None, like: Contents | None) -> Contents:
    names, width = grid.names, grid.width
    real = grid.filled_columns() if names else list(range(width))
    followed = _follow(like, grid) if like else None
    listings = [layout.columns, beside.columns if beside else None]
    chosen = followed or [at for listing in listings if listing for at in listed_columns(listing, names, width)]
    labels = _label_columns(grid, real, set(chosen), layout)
    worded = {at for at in np.flatnonzero(grid.text.any(axis=0)).tolist() if at > 0 and grid.holds_words(at)}
    candidates = [column for column in real[len(labels) :] if column not in worded]
    if not labels and layout.row_names is None:
        labels = [at for at in sorted(worded - set(chosen)) if grid.is_distinct(at)][:1]
    values, weights = (followed, []) if followed else choose_columns(names, width, candidates, layout, beside)
    grid.check_numbers(values + weights, layout)
    if layout.columns is None and not like:
        _question_ids(grid, values, layout, named=bool(labels))
        _question_error_bars(grid, values)
    row_labels = _row_labels(grid, labels)
    if row_labels and layout.row_names is None and len(row_labels) > 2:
        _question_total(grid, row_labels[-1], values)

    notes = list(grid.notes)
    if labels:
        notes.append(f"row names from {grid.title(labels[0])}")
    if unused := sorted(set(real) - {*values, *weights, *labels[:1]}):
        shown = abridged([grid.name(column) or column + 1 for column in unused])
        notes.append(f"did not fit column{'s' * (len(unused) > 1)} {shown}")
    empty = _kept_empty_rows(grid, layout, named=bool(labels))
    if skipped := len(grid.lines.empty) - len(empty):
        notes.append(f"skipped {skipped} empty row{'s' * (skipped > 1)}")
    places = np.searchsorted([row.line for row in grid.rows], [row.line for row in empty])
    if row_labels and empty:
        row_labels = tuple(np.insert(np.array(row_labels, dtype=object), places, ""))
    column_labels = tuple(names[column] for column in values) if names else None

    def table(columns: list[int]) -> Table:
        cells = np.insert(grid.values[:, columns], places, np.nan, axis=0)
        limits.check_shape(cells.shape)
        return replace(Table.of(cells, row_labels, column_labels), notes=tuple(notes))

    source = Source(grid.lines, grid.decimal, sorted(grid.rows + empty), values)
    contents = Contents(table(values), width=width, used=tuple(values), source=source)
    return replace(contents, given=table(weights), convention=beside.convention) if beside else contents


def _follow(like: Contents, grid: Grid) -> list[int] | None:
    """The columns of a file of weights that go with the values, if the values are a selection from their file."""
    wanted, names = like.table.column_labels, grid.names
    if len(like.used) == like.width:
        return None
    if wanted and names:
        present = set(wanted)
        return [at for at, name in enumerate(names) if name in present] if present <= set(names) else None
    return list(like.used) if grid.width == like.width else None


def _label_columns(grid: Grid, real: list[int], chosen: set[int], layout: Layout) -> list[int]:
    """The leading columns that hold names."""
    if layout.row_names is False:
        return []
    labels: list[int] = []
    for column in real[:-1]:
        if not labels and layout.row_names:
            labels.append(column)
            continue
        wordy = grid.holds_words(column)
        unnamed = not labels and grid.names is not None and not grid.name(column)
        if column in chosen or not (wordy or unnamed or suspicion.names_an_id(grid.name(column))):
            break
        if not (wordy or unnamed) and (_has_fractions(grid, column) or not grid.is_distinct(column)):
            break
        labels.append(column)
    return labels


def _has_fractions(grid: Grid, column: int) -> bool:
    values = grid.values[:, column]
    return bool((values > np.floor(values)).any())


def _question_ids(grid: Grid, values: list[int], layout: Layout, named: bool) -> None:
    """Stop at a column of numbers that looks like ids, unless the user has said what it is."""
    if len(values) < 2:
        return
    sample = grid.values[:SAMPLE_ROWS, values]
    counting = (sample == sample[0] + np.arange(len(sample))[:, None]).all(axis=0) & np.isin(sample[0], (0, 1))
    suspects = counting & (len(sample) >= 8 and 2 * counting.sum() <= len(values))
    padded = np.array([suspicion.is_zero_padded(grid.spelled(column, SAMPLE_ROWS)) for column in values])
    suspects |= padded & (2 * padded.sum() <= len(values))
    if layout.row_names is None and not (named and _has_fractions(grid, values[0])):
        suspects[0] |= suspicion.stands_apart(sample[:, 0], grid.spelled(values[0], SAMPLE_ROWS), sample[:, 1:].T)
    for column, suspect in zip(values, suspects, strict=True):
        name = grid.name(column)
        if column == 0 and layout.row_names is False:
            continue
        if layout.ids_may_predict and not np.isnan(grid.values[:, column]).any():
            continue
        if (
            suspect
            or suspicion.names_a_coordinate(name)
            or (suspicion.names_an_id(name) and not _has_fractions(grid, column))
        ):
            advice = "leave it out with --ignore-columns, or list what to fit with --columns"
            if column == 0:
                advice = "give --row-names if it holds names, or --no-row-names if it holds data"
            raise InputError(f"{grid.title(column)} ({abridged(grid.spelled(column, 3))}, ...) may hold ids; {advice}")


def _question_error_bars(grid: Grid, values: list[int]) -> None:
    suspects = [column for column in values if suspicion.names_error_bars(grid.name(column))]
    if 0 < len(suspects) < len(values):
        raise InputError(
            f"{grid.title(suspects[0])} may hold error bars; name such columns with --sigma-columns, "
            "or list what to fit with --columns"
        )


def _question_total(grid: Grid, label: str, values: list[int]) -> None:
    if suspicion.names_a_total(label) or (len(grid.rows) > 3 and suspicion.ends_in_sums(grid.values[:, values])):
        line = grid.rows[-1].line
        raise InputError(
            f"line {line} is named {label!r}; give --skip-lines {line} if it sums up the others, "
            "or --row-names to fit it"
        )


def _row_labels(grid: Grid, columns: list[int]) -> Labels:
    """The first column of names, joined with the next ones while that tells more rows apart."""
    if not columns:
        return None
    labels = grid.spelled(columns[0])
    for column in columns[1:]:
        joined = [f"{label} {cell}" for label, cell in zip(labels, grid.spelled(column), strict=True)]
        if len(set(joined)) > len(set(labels)):
            labels = joined
    return tuple(map(from_text, labels))


def _kept_empty_rows(grid: Grid, layout: Layout, named: bool) -> list[Row]:
    """Without row names, leaving out a row of empty cells renumbers the rest."""
    empty = [row for row in grid.lines.empty if row.line > grid.start]
    if layout.empty_rows is None and not named and empty and empty[0].line < grid.rows[-1].line:
        raise InputError(
            f"line {empty[0].line} has only empty cells; give --empty-rows keep if it is a row of missing values, "
            "or --empty-rows skip if it is spacing"
        )
    return empty if layout.empty_rows == "keep" else []
