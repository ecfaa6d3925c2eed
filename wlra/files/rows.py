"""From a text file to rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wlra.errors import InputError
from wlra.files import limits
from wlra.files.layout import Layout
from wlra.files.selection import listed_lines

_WORD = re.compile(r'"([^"]*)"|(\S+)')
_PIECE_CHARACTERS = 1_000_000


class Row(NamedTuple):
    line: int
    cells: list[str]


class Lines(NamedTuple):
    """The lines of a file, sorted by kind. Lines with nothing on them are in none."""

    rows: list[Row]
    comments: list[Row]
    empty: list[Row]
    """Rows of empty cells, such as ',,,'."""
    width: int
    delimiter: str = ""


def text_lines(path: Path, layout: Layout) -> Lines:
    pieces: list[str] = []
    delimiter, line_count, cell_count = _chosen_delimiter(layout.delimiter), 0, 0
    # Counting as the pieces arrive refuses an oversized file before it is split, or even read to its end.
    for piece in text_pieces(path, layout.encoding):
        pieces.append(piece)
        delimiter = delimiter or _find_delimiter(_kept(piece, layout))
        line_count += piece.count("\n")
        cell_count += len(piece.split()) if delimiter == " " else piece.count(delimiter) + piece.count("\n")
        if line_count > limits.MAX_SIDE or cell_count > min(limits.MAX_TEXT_CELLS, (line_count + 1) * limits.MAX_SIDE):
            raise InputError(
                f"the file passes the limit of {limits.MAX_SIDE:,} lines or columns, or of {limits.MAX_TEXT_CELLS:,} "
                "cells; more cells can be read from .npz or .mtx"
            )
    delimiter = delimiter or " "
    return sort_lines(_split(_kept("".join(pieces), layout), delimiter), delimiter)


def text_pieces(path: Path, encoding: str | None) -> Iterator[str]:
    limits.check_text_size(path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes")
    size = 0
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            while piece := file.read(_PIECE_CHARACTERS):
                if "\0" in piece:
                    raise InputError("this is not plain text; if it is UTF-16, give --encoding utf-16")
                yield piece if size else piece.removeprefix("\ufeff")
                size += len(piece)
                limits.check_text_size(size, limits.MAX_TEXT_BYTES, "bytes")  # A pipe has no size beforehand.
    except UnicodeError:
        raise InputError(
            f"this is not {encoding or 'UTF-8'} text; name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except LookupError:
        raise InputError(f"{encoding!r} is not a known encoding") from None


def sort_lines(rows: Iterable[Row], delimiter: str = "") -> Lines:
    filled: list[Row] = []
    empty: list[Row] = []
    for row in rows:
        if any(row.cells):
            filled.append(row)
        elif len(row.cells) > 1:
            empty.append(row)
    plain = [row for row in filled if not row.cells[0].startswith("#")] or filled
    if not plain:
        raise InputError("the file is empty")
    width = Counter(len(row.cells) for row in reversed(plain)).most_common(1)[0][0]

    def is_comment(row: Row) -> bool:
        # '#7' or '#N/A' at the start of a full row is a cell, and dropping it would drop data.
        first = row.cells[0]
        return first.startswith("#") and (
            len(row.cells) != width or first.startswith(("# ", "##")) or (first == "#" and delimiter == " ")
        )

    kept = [row for row in filled if not is_comment(row)]
    if not kept:
        raise InputError("the file holds only comments")
    return Lines(kept, [row for row in filled if is_comment(row)], empty, width, delimiter)


def _kept(text: str, layout: Layout) -> Iterator[str]:
    """The lines, with the skipped ones blanked so that the rest keep their numbers."""
    skipped = listed_lines(layout.skip_lines)
    for number, line in enumerate(io.StringIO(text), 1):
        yield "\n" if skipped and any(number in span for span in skipped) else line


def _chosen_delimiter(name: str | None) -> str | None:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(name or "", name)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, 'tab' or 'space', not {name!r}")
    return delimiter


def _find_delimiter(lines: Iterator[str]) -> str:
    """The first candidate found outside quotes on most lines. The comma comes late, as it may be a decimal mark."""
    sample = [re.sub(r'"[^"]*"', "x", line) for line in islice(lines, 2000) if line.strip()]
    sample = [line for line in sample if not line.startswith("#")] or sample
    sample = [line for line in sample if re.search(r"\d", line)] or sample
    sample = sample[len(sample) // 3 :]
    return next((mark for mark in "\t;,|" if 2 * sum(mark in line for line in sample) >= max(1, len(sample))), " ")


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        for number, line in enumerate(lines, 1):
            cells = [quoted or bare for quoted, bare in _WORD.findall(line)] if '"' in line else line.split()
            yield Row(number, cells)
        return
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield Row(number, [cell.strip() for cell in cells])
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number} has a stray quotation mark or an overlong cell ({error})") from None
