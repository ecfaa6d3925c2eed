"""What the user says about a file, and what a reader finds in it."""

from dataclasses import dataclass
from typing import NamedTuple

from wlra.model.problem import Convention
from wlra.model.table import Table


@dataclass(frozen=True)
class Layout:
    """Each field is the command-line option of the same name. None leaves the matter to the reader."""

    columns: str | None = None
    ignore_columns: str | None = None
    missing: tuple[str, ...] = ()
    header: bool | None = None
    row_names: bool | None = None
    skip_lines: str | None = None
    empty_rows: str | None = None
    long: bool | None = None
    absent: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    repeats: str | None = None
    ids_may_predict: bool = False
    """No option. To `impute`, a column of ids or years does no harm, unless it has a cell to fill."""


class Beside(NamedTuple):
    """The columns that hold the weights, in the file of the values."""

    convention: Convention
    columns: str


class Row(NamedTuple):
    line: int
    cells: list[str]


class Lines(NamedTuple):
    """The lines of a file or sheet, sorted by kind. Skipped lines, and those with nothing on them, are in none."""

    rows: list[Row]
    comments: list[Row]
    empty: list[Row]
    """Rows of empty cells, such as ',,,'."""
    width: int
    delimiter: str = ""
    sheet: str | None = None
    margin: int = 0
    """The empty columns of a sheet, to the left of the first cell of each row."""


class Source(NamedTuple):
    """Where the cells of a table stand in its text file or sheet."""

    lines: Lines
    decimal: str | None
    rows: list[Row]
    """The line of each row of the table; in long form, every line of data."""
    columns: list[int]
    """The cell of each column within its line; in long form, those of the row's label, the column's and the value."""
    long: bool = False


@dataclass(frozen=True)
class Contents:
    table: Table
    given: Table | None = None
    """Weights found in the same file."""
    convention: Convention = Convention.WEIGHTS
    rank: int | None = None
    width: int = 0
    """The file's columns, labels included."""
    used: tuple[int, ...] = ()
    """Which of them are in `table`. A file of weights with the same width is cut the same way."""
    source: Source | None = None
    """None for an array file."""
