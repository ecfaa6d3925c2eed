"""A table with one line a row: which columns are names, and which are values."""

import re
from dataclasses import dataclass, replace

import numpy as np

from wlra.errors import InputError
from wlra.files import limits, suspicion
from wlra.files.heading import Body
from wlra.files.layout import Beside, Contents, Layout
from wlra.files.rows import Row
from wlra.files.selection import abridged, choose_columns, listed_columns
from wlra.files.spelling import Parsed
from wlra.model.table import Labels, Table

_SAMPLE_ROWS = 2000
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average")


@dataclass(frozen=True)
class Grid:
    """The rows under the header, as text and as numbers."""

    body: Body
    parsed: Parsed

    @property
    def width(self) -> int:
        return self.parsed.values.shape[1]

    def name(self, column: int) -> str:
        return self.body.names[column] if self.body.names else ""

    def title(self, column: int) -> str:
        return f"column {self.name(column)!r:.40}" if self.name(column) else f"column {column + 1}"

    def spelled(self, column: int, most: int | None = None) -> list[str]:
        return [row.cells[column] for row in self.body.rows[:most]]

    def filled_columns(self) -> list[int]:
        """All but those with neither a name nor a cell, such as a trailing comma leaves."""
        unfilled = np.all(np.isnan(self.parsed.values) & ~self.parsed.text, axis=0)
        return [at for at in range(self.width) if not unfilled[at] or self.name(at) or any(self.spelled(at))]

    def holds_words(self, column: int) -> bool:
        """A lone word among blanks is more likely a remark on a missing measurement, so it does not count."""
        rows = np.flatnonzero(self.parsed.text[:, column])
        if 2 * len(rows) < len(self.body.rows) or np.isfinite(self.parsed.values[:, column]).any():
            return False
        return not all(suspicion.is_dressed_number(self.body.rows[row].cells[column]) for row in rows[:_SAMPLE_ROWS])

    def is_distinct(self, column: int) -> bool:
        return len(set(self.spelled(column))) == len(self.body.rows)

    def cell(self, row: int, column: int) -> str:
        line, cells = self.body.rows[row]
        return f"line {line}, {self.title(column)} holds {cells[column]!r:.40}"

    def check_numbers(self, columns: list[int], layout: Layout) -> None:
        text = self.parsed.text[:, columns]
        if text.any():
            row, at = divmod(int(text.argmax()), len(columns))
            column, line = columns[at], self.body.rows[row].line
            advice = "correct it, or if it marks a missing value name it with --missing"
            if 2 * text[:, at].sum() > len(text):
                advice = "correct the column, or leave it out with --ignore-columns"
            elif len(columns) > 1 and np.isnan(self.parsed.values[row, columns]).all():
                advice = f"if that line holds no data, give --skip-lines {line}"
            if column == 0 and not layout.long:
                advice += "; if the column holds names, give --row-names"
            raise InputError(f"{self.cell(row, column)}, which is not a number; {advice}")
        if not layout.missing and (found := suspicion.find_marker(self.parsed.values[:, columns])):
            row, column = found[0], columns[found[1]]
            raise InputError(
                f"{self.cell(row, column)}, which often marks a missing value; "
                f"give --missing={self.parsed.values[row, column]:g} if it does, or --missing=NA if it is a measurement"
            )


def wide_contents(
    grid: Grid, empty: list[Row], layout: Layout, beside: Beside | None, like: Contents | None
) -> Contents:
    names, width = grid.body.names, grid.width
    real = grid.filled_columns() if names else list(range(width))
    followed = _follow(like, grid) if like else None
    listings = [layout.columns, beside.columns if beside else None]
    chosen = followed or [at for listing in listings if listing for at in listed_columns(listing, names, width)]
    labels = _label_columns(grid, real, set(chosen), layout)
    worded = {at for at in np.flatnonzero(grid.parsed.text.any(axis=0)).tolist() if at > 0 and grid.holds_words(at)}
    candidates = [column for column in real[len(labels) :] if column not in worded]
    if not labels and layout.row_names is None:
        labels = [at for at in sorted(worded - set(chosen)) if grid.is_distinct(at)][:1]
    values, weights = (followed, []) if followed else choose_columns(names, width, candidates, layout, beside)
    grid.check_numbers(values + weights, layout)
    if layout.columns is None and not like:
        _question_ids(grid, values, layout, named=bool(labels))
        _question_error_bars(grid, values)
    row_labels = _row_labels(grid, labels)
    if row_labels and layout.row_names is None and len(row_labels) > 2 and _SUMMARY.fullmatch(row_labels[-1]):
        line = grid.body.rows[-1].line
        raise InputError(
            f"line {line} is named {row_labels[-1]!r}; give --skip-lines {line} if it sums up the others, "
            "or --row-names to fit it"
        )

    notes = list(grid.body.notes)
    if labels:
        notes.append(f"row names from {grid.title(labels[0])}")
    if unused := sorted(set(real) - {*values, *weights, *labels[:1]}):
        shown = abridged([grid.name(column) or column + 1 for column in unused])
        notes.append(f"did not fit column{'s' * (len(unused) > 1)} {shown}")
    places = _empty_row_places(grid, empty, layout, named=bool(labels))
    if skipped := len(empty) - len(places):
        notes.append(f"skipped {skipped} empty row{'s' * (skipped > 1)}")
    if row_labels and places:
        row_labels = tuple(np.insert(np.array(row_labels, dtype=object), places, ""))
    column_labels = tuple(names[column] for column in values) if names else None

    def table(columns: list[int]) -> Table:
        cells = np.insert(grid.parsed.values[:, columns], np.array(places, dtype=int), np.nan, axis=0)
        limits.check_shape(cells.shape)
        return replace(Table.of(cells, row_labels, column_labels), notes=tuple(notes))

    contents = Contents(table(values), width=width, used=tuple(values))
    return replace(contents, given=table(weights), convention=beside.convention) if beside else contents


def _follow(like: Contents, grid: Grid) -> list[int] | None:
    """The columns of a file of weights that go with the values, if the values are a selection from their file."""
    wanted, names = like.table.column_labels, grid.body.names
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
        unnamed = not labels and grid.body.names is not None and not grid.name(column)
        if column in chosen or not (wordy or unnamed or suspicion.names_an_id(grid.name(column))):
            break
        if not (wordy or unnamed) and (_has_fractions(grid, column) or not grid.is_distinct(column)):
            break
        labels.append(column)
    return labels


def _has_fractions(grid: Grid, column: int) -> bool:
    values = grid.parsed.values[:, column]
    return bool((values > np.floor(values)).any())


def _question_ids(grid: Grid, values: list[int], layout: Layout, named: bool) -> None:
    """Stop at a column of numbers that looks like ids, unless the user has said what it is."""
    if len(values) < 2:
        return
    sample = grid.parsed.values[:_SAMPLE_ROWS, values]
    counting = (sample == sample[0] + np.arange(len(sample))[:, None]).all(axis=0) & np.isin(sample[0], (0, 1))
    suspects = counting & (len(sample) >= 8 and 2 * counting.sum() <= len(values))
    if layout.row_names is None and not (named and _has_fractions(grid, values[0])):
        suspects[0] |= suspicion.stands_apart(sample[:, 0], grid.spelled(values[0], _SAMPLE_ROWS), sample[:, 1:].T)
    for column, suspect in zip(values, suspects, strict=True):
        name = grid.name(column)
        if column == 0 and layout.row_names is False:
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


def _row_labels(grid: Grid, columns: list[int]) -> Labels:
    """The first column of names, joined with the next ones while that tells more rows apart."""
    if not columns:
        return None
    labels = grid.spelled(columns[0])
    for column in columns[1:]:
        joined = [f"{label} {cell}" for label, cell in zip(labels, grid.spelled(column), strict=True)]
        if len(set(joined)) > len(set(labels)):
            labels = joined
    return tuple(labels)


def _empty_row_places(grid: Grid, empty: list[Row], layout: Layout, named: bool) -> list[int]:
    """Where rows of empty cells are to be put back. Without row names, leaving one out renumbers the rest."""
    lines = [row.line for row in empty if row.line > grid.body.start]
    data_lines = [row.line for row in grid.body.rows]
    if layout.empty_rows == "keep":
        return np.searchsorted(data_lines, lines).tolist()
    if layout.empty_rows is None and not named and lines and lines[0] < data_lines[-1]:
        raise InputError(
            f"line {lines[0]} has only empty cells; give --empty-rows keep if it is a row of missing values, "
            "or --empty-rows skip if it is spacing"
        )
    return []
