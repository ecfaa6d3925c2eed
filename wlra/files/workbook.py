"""From a sheet of an .xlsx workbook to rows of cells."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from wlra.errors import InputError
from wlra.files import limits
from wlra.files.layout import Layout
from wlra.files.rows import Lines, Row, sort_lines
from wlra.files.selection import abridged, listed_lines

_MAX_SHEET_ROWS = 2**20


def workbook_lines(path: Path, layout: Layout) -> Lines:
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_text_size(unpacked, limits.MAX_TEXT_BYTES, "unpacked bytes")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions, which hold no data.
        rows = _read_sheet(path, layout.sheet)
    skipped = listed_lines(layout.skip_lines)
    rows = {line: cells for line, cells in rows.items() if not any(line in span for span in skipped)}
    used = {column for cells in rows.values() for column, cell in enumerate(cells) if cell}
    if not used:
        raise InputError("the sheet is empty")
    start, stop = min(used), max(used) + 1
    last = max(line for line, cells in rows.items() if any(cells))
    limits.check_text_size(last * (stop - start), limits.MAX_TEXT_CELLS, "cells")
    kept = (line for line in range(1, last + 1) if not any(line in span for span in skipped))
    return sort_lines(Row(line, (rows.get(line, []) + [""] * stop)[start:stop]) for line in kept)


def _read_sheet(path: Path, name: str | None) -> dict[int, list[str]]:
    """The stored rows, by line. The gaps cost little, since one stray cell can make millions of them."""
    from openpyxl.cell.read_only import EMPTY_CELL

    rows, formulas = {}, []
    for line, cells in enumerate(_cells(path, name, results=False), 1):
        if cells:
            rows[line] = [""] * len(cells)
            for cell in [cell for cell in cells if cell is not EMPTY_CELL]:
                rows[line][cell.column - 1] = _spelled(cell.value)
                if cell.data_type == "f":
                    formulas.append((line, cell.column - 1))
    if formulas:
        results = list(_cells(path, name, results=True))
        for line, column in formulas:
            result = results[line - 1][column]
            if result.value is None and result.data_type != "str":
                raise InputError(
                    f"the formula in cell {result.coordinate} has no saved value; open the workbook and save it again"
                )
            rows[line][column] = _spelled(result.value)
    return rows


def _cells(path: Path, name: str | None, results: bool) -> Iterator[tuple[Any, ...]]:
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=results)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # The stated extent is often wrong, and would cut rows off.
        if name is None:
            filled = [title for title, sheet in sheets.items() if any(map(any, _counted(sheet)))]
            if len(filled) > 1:
                raise InputError(f"the sheets are {abridged(filled)}; choose one with --sheet")
            name = (filled or list(sheets))[0]
        if name not in sheets:
            raise InputError(f"no sheet is named {name!r}; the sheets are {abridged(list(sheets))}")
        yield from _counted(sheets[name])


def _counted(sheet: Any) -> Iterator[tuple[Any, ...]]:
    cell_count = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        cell_count += len(cells)
        if line > _MAX_SHEET_ROWS or cell_count > limits.MAX_TEXT_CELLS:
            raise InputError(
                f"the sheet passes the limit of {_MAX_SHEET_ROWS:,} rows or {limits.MAX_TEXT_CELLS:,} cells"
            )
        yield cells


def _spelled(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
