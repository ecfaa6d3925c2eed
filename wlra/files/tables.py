"""Read one labelled table from any supported file. Every error names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from wlra.errors import InputError
from wlra.files import binary, limits
from wlra.files.heading import split_heading
from wlra.files.layout import Beside, Contents, Layout
from wlra.files.long import is_long, long_contents
from wlra.files.rows import Lines, Row, text_lines
from wlra.files.spelling import Spelling
from wlra.files.wide import Grid, wide_contents
from wlra.files.workbook import workbook_lines
from wlra.model.problem import MAX_DENSE_CELLS
from wlra.model.table import Entries, Table

_BINARY_READERS = {
    ".npy": binary.read_npy,
    ".npz": binary.read_npz,
    ".mat": binary.read_mat,
    ".mtx": binary.read_matrix_market,
    ".mm": binary.read_matrix_market,
}
_WORKBOOKS = (".xlsx", ".xlsm")
_UNSUPPORTED = (".xls", ".ods", ".parquet", ".fits", ".h5", ".hdf5", ".json", ".pkl", ".rds", ".gz", ".zip")


def read_table(path: Path | str, layout: Layout | None = None) -> Table:
    """The table of values in a file. Weights stored with it are not returned."""
    return read_contents(Path(path), layout or Layout()).table


def read_rows(path: Path | str, layout: Layout | None = None) -> list[Row]:
    """The cells of a text file or sheet, as text, without blank lines and comments. A header is still among them."""
    with naming(path):
        return _lines(Path(path), layout or Layout()).rows


def read_contents(
    path: Path, layout: Layout, beside: Beside | None = None, like: Contents | None = None, role: str = "A"
) -> Contents:
    """When the file holds the weights of another, `like` is that other's contents and `role` is the convention."""
    with naming(path):
        if reader := _BINARY_READERS.get(path.suffix.lower()):
            with _as_library_read(path):
                contents = reader(path, layout, role)
            contents = binary.narrowed(contents, layout, beside, like)
        else:
            contents = _text_contents(_lines(path, layout), layout, beside, like)
        return contents if like else _settle_absent(contents, layout)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


@contextmanager
def _as_library_read(path: Path) -> Iterator[None]:
    with path.open("rb"):
        size = path.stat().st_size
    if not size:
        raise InputError("the file is empty")
    limits.check_at_most(size, limits.MAX_BINARY_BYTES, "bytes")
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each library has errors of many types for a damaged file.
        reason = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"this is not a readable {path.suffix} file ({reason})") from None


def _lines(path: Path, layout: Layout) -> Lines:
    if path.suffix.lower() in _UNSUPPORTED:
        raise InputError(f"{path.suffix} files are not read; save the table as .csv, .xlsx or .npz")
    if path.suffix.lower() not in _WORKBOOKS:
        return text_lines(path, layout)
    with _as_library_read(path):
        return workbook_lines(path, layout)


def _text_contents(lines: Lines, layout: Layout, beside: Beside | None, like: Contents | None) -> Contents:
    spelling = Spelling(lines, layout)
    body = split_heading(lines, spelling, layout, like)
    grid = Grid(body, spelling.parse(body.rows, lines.width))
    if is_long(grid, layout, expect_wide=like is not None and not isinstance(like.table.cells, Entries)):
        return long_contents(grid, replace(layout, long=True), beside)
    return wide_contents(grid, lines.empty, layout, beside, like)


def _settle_absent(contents: Contents, layout: Layout) -> Contents:
    table = contents.table
    if not isinstance(table.cells, Entries):
        return contents
    if cell := table.repeated_cell():
        raise InputError(f"{cell} is listed twice")
    absent = table.shape[0] * table.shape[1] - len(table.cells.values)
    if not absent:
        return contents
    if layout.absent == "zero":
        advice = "--method sparse keeps the zeros unlisted"
        limits.check_at_most(table.shape[0] * table.shape[1], MAX_DENSE_CELLS, "cells", advice)
        table = replace(table, cells=table.dense(0.0), notes=(*table.notes, f"unlisted cells ({absent:,}) are zeros"))
    else:
        table = replace(table, notes=(*table.notes, f"unlisted cells ({absent:,}) are missing, not zero"))
    return replace(contents, table=table)
