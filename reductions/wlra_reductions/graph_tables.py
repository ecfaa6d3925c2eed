"""From rows of text cells to a graph. Where the cells allow two readings, stop and name the option that decides."""

import functools
import itertools
import math
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wlra.errors import InputError
from wlra.files.rows import Row
from wlra_reductions.graph import Graph, check_shape, numbered_names

_EDGE_HEADINGS = "source/target from/to left/right row/col row/column src/dst lower/higher user/item node1/node2"
# These head the columns of matrices too.
_GENERIC_HEADINGS = "u/v i/j x/y v1/v2 var1/var2 col1/col2 column1/column2 vertex1/vertex2 head/tail top/bottom"
_NO_VALUE = ("na", "nan", "n/a", "null", "none", "inf", "-", "?")
_WEIGHT_HEADINGS = ("weight", "value", "count", "freq", "frequency", "rating")
_NAME_HEADINGS = ("", "id", "name", "index", "unnamed: 0")
_TOTALS = ("total", "totals", "sum", "grand total")
_BITS = {"0": 0.0, "1": 1.0, "false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class GraphLayout:
    """What the user says about a graph file. None leaves the matter to the reader."""

    form: str | None = None
    """'edges' or 'matrix'."""
    header: bool | None = None
    sides: tuple[int, int] | None = None
    """The columns of an edge list that hold the vertices, counted from 1."""
    zero_weight: str | None = None
    """'edge' or 'absent'."""
    delimiter: str | None = None
    encoding: str | None = None


class Reading(NamedTuple):
    graph: Graph
    how: str


def table_graph(rows: list[Row], layout: GraphLayout, named_as_edges: bool = False) -> Reading:
    if not rows:
        return Reading(Graph.numbered(np.zeros((0, 0), dtype=bool)), "an empty graph")
    rows = _tidied(rows)
    form = layout.form or ("edges" if named_as_edges or layout.sides else _form(rows))
    return (_edge_list if form == "edges" else _biadjacency)(rows, layout)


def _tidied(rows: list[Row]) -> list[Row]:
    """Drop empty columns, and give one spelling to names that differ only invisibly."""

    def spelled(cell: str) -> str:
        return cell if cell.isascii() else unicodedata.normalize("NFC", cell).replace("\xa0", " ")

    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    if len(rows) == 1:  # A lone header's empty corner says that it heads a matrix.
        used = list(range(used[-1] + 1))
    if used == list(range(max(len(row.cells) for row in rows))) and all("".join(row.cells).isascii() for row in rows):
        return rows
    return [Row(row.line, [spelled(row.cells[column]) for column in used if column < len(row.cells)]) for row in rows]


@functools.lru_cache(maxsize=2**16)
def _number(cell: str) -> float | None:
    try:
        number = _BITS[cell.lower()] if cell.lower() in _BITS else float(cell.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _all_numbers(cells: list[str]) -> bool:
    return all(_number(cell) is not None for cell in cells)


def _all_bits(cells: list[str]) -> bool:
    return all(_number(cell) in (0, 1) for cell in cells)


def _headed_sides(cells: list[str], pairs: str = f"{_EDGE_HEADINGS} {_GENERIC_HEADINGS}") -> tuple[int, int] | None:
    """The columns whose headings are a usual pair, such as source and target."""
    words = [re.sub(r"[ _]", "", cell.lower()) for cell in cells]
    usual = (pair.split("/") for pair in pairs.split())
    found = ((words.index(a), words.index(b)) for a, b in usual if a in words and b in words)
    return next(((a, b) for a, b in found if a < b or len(words[a]) > 1), None)  # 'y x' is more likely an edge.


def _form(rows: list[Row]) -> str:
    if form := _evident_form(rows):
        return form
    raise InputError(
        f"line {rows[0].line}: this could start an edge list or a biadjacency matrix; "
        "give --format edges or --format matrix"
    )


def _evident_form(rows: list[Row]) -> str | None:
    first, width = rows[0].cells, max(len(row.cells) for row in rows)
    names = [row.cells[0] for row in rows[1:]]
    inner = [cell for row in rows[1:] for cell in row.cells[1:]]
    others = list(itertools.islice((cell for cell in first + names + inner if _number(cell) not in (0, 1)), 2))
    if not others:
        return None if width == 2 else "matrix"
    if width > 2 and inner and len(others) == 1 and _is_name(others[0]):
        return "matrix"  # With one damaged cell, which is then named.
    if _headed_sides(first, _EDGE_HEADINGS):
        return "edges"
    if len(first) > 2 and first[2].lower() in _WEIGHT_HEADINGS:
        return "edges"
    if 2 < width <= 4 and _headed_sides(first) and _all_numbers(inner) and not _all_bits(inner):
        return None
    if not first[0]:
        return "edges" if width > 2 and inner and all(names) and all(map(_is_name, inner[:2])) else "matrix"
    if width <= 2:  # Under a header, 0 and 1 alone may be entries.
        return None if inner and _all_bits(inner + names) and not _all_numbers(first) else "edges"
    if width > 4:  # Wider than two vertices, a weight and a time.
        return "matrix" if 2 * sum(map(_is_name, inner)) < len(inner) else "edges"
    if inner and _all_bits(inner):
        return "matrix" if width == 4 or not _all_numbers(first[2:]) else None
    if _all_numbers(first + names + inner):
        return None if 0 in map(_number, first + names + inner) else "edges"
    one_row_a_name = len(set(names)) == len(names) and not _all_numbers(names)
    return None if one_row_a_name and _all_numbers(inner) else "edges"


def _edge_list(rows: list[Row], layout: GraphLayout) -> Reading:
    first = rows[0]
    headed = None if layout.header is False else _headed_sides(first.cells)
    if layout.header is not False and not first.cells[0] and len(first.cells) > 2:
        headed = headed or (1, 2)  # pandas and R put an unnamed index first.
    left, right = (layout.sides[0] - 1, layout.sides[1] - 1) if layout.sides else headed or (0, 1)
    if left == right:
        raise InputError("--sides needs two different columns")
    for number, cells in rows:
        if len(cells) <= max(left, right) or not (cells[left] and cells[right]):
            hint = "; if it is a title, start it with '# '" if number == first.line else ""
            raise InputError(f"line {number}: an edge needs two vertices{hint}")
    check_shape(*(len({row.cells[side] for row in rows[1:]}) for side in (left, right)))  # Before the slower work.
    header = _starts_with_header(rows, left, right) if layout.header is None else layout.header
    body = rows[header:]

    chosen = bool(layout.sides or (header and headed))
    weight_column = _weight_column(first.cells if header else [], left, right, chosen)
    if not chosen and _may_start_with_ids(first.cells if header else [], body):
        raise InputError(
            f"line {first.line}: the first column could number the edges or name vertices; "
            "give --sides 2 3 or --sides 1 2"
        )
    names: tuple[dict[str, int], dict[str, int]] = {}, {}
    pairs = []
    for row in body:
        if header and row.cells == first.cells and layout.header is None:
            raise InputError(f"line {row.line} repeats the header; remove it, or give --header to read it as an edge")
        if header and any(row.cells[len(first.cells) :]):
            raise InputError(f"line {row.line} has more cells than the header; quote names that hold the delimiter")
        if not chosen:
            _check_extra_cells(row, first if not header else None)
        ends = zip(names, (row.cells[left], row.cells[right]), strict=True)
        pair = [side.setdefault(name, len(side)) for side, name in ends]
        if _is_edge(row, weight_column, layout):
            pairs.append(pair)
    check_shape(len(names[0]), len(names[1]))
    adjacency = np.zeros((len(names[0]), len(names[1])), dtype=bool)
    adjacency[tuple(np.array(pairs, dtype=int).reshape(-1, 2).T)] = True
    how = f"an edge list with its header on line {first.line}" if header else "an edge list with no header"
    return Reading(Graph(adjacency, tuple(names[0]), tuple(names[1])), how)


def _may_start_with_ids(header: list[str], body: list[Row]) -> bool:
    thirds = {row.cells[2] for row in body if len(row.cells) > 2}
    if len(thirds) < 2 or (len(header) > 2 and header[2].lower() in _WEIGHT_HEADINGS):
        return False
    return _counts_up([row.cells[0] for row in body]) or (bool(header) and header[0].lower() in _NAME_HEADINGS)


def _counts_up(cells: list[str]) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def _starts_with_header(rows: list[Row], left: int, right: int) -> bool:
    first, body = rows[0].cells, [row.cells for row in rows[1:]]
    sides = [(first[column], [cells[column] for cells in body]) for column in (left, right)]
    extras = [
        (cell, [cells[column] for cells in body if column < len(cells) and cells[column]])
        for column, cell in enumerate(first)
        if column not in (left, right) and cell
    ]

    def heads_numbers(cell: str, below: list[str]) -> bool:
        return bool(below) and _all_numbers(below) and _number(cell) is None and cell.lower() not in _NO_VALUE

    recurs = any(name in below for name, below in sides)
    for_header = (
        _headed_sides(first) is not None
        or (not first[0] and left == 1)
        or any(heads_numbers(*extra) for extra in extras)
        or all(heads_numbers(*side) for side in sides)
    )
    for_edge = (
        recurs
        or (not _counts_up(first) and any(_all_numbers([cell]) for cell, _ in extras))
        or any(cell.startswith("{") for cell, _ in extras)
        or (all(_is_code_like(*side) for side in sides) and (bool(body) or not for_header))
    )
    if for_header == for_edge or _may_give_sizes(first, body):
        raise InputError(
            f"line {rows[0].line}: {first[left][:40]!r}, {first[right][:40]!r} could be a header or an edge; "
            "give --header or --no-header"
        )
    return for_header


def _may_give_sizes(first: list[str], body: list[list[str]]) -> bool:
    """Whether the first line reads 'VERTICES EDGES' or 'LEFT RIGHT EDGES' for the lines under it."""
    if len(body) < 2 or first[-1] != str(len(body)):
        return False
    sizes, vertices = first[:-1], [cell for cells in body for cell in cells[:2]]
    if not all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in sizes + vertices):
        return False
    return max(map(int, vertices)) <= max(map(int, sizes), default=0)


def _is_code_like(name: str, below: list[str]) -> bool:
    """Whether `name` is a number, a letter or a numbered name, of the same pattern as some name below it."""

    def pattern(text: str) -> str:
        if len(text) == 1 and text.isalpha():
            return "A" if text.isupper() else "a"
        return re.sub(r"\d+", "0", text)

    is_code = len(name) == 1 or any(letter.isdigit() for letter in name)
    return is_code and (not below or pattern(name) in map(pattern, below))


def _weight_column(header: list[str], left: int, right: int, chosen: bool) -> int | None:
    named = [column for column, cell in enumerate(header) if cell.lower() in _WEIGHT_HEADINGS]
    return next((column for column in named if column not in (left, right)), None if chosen else 2)


def _check_extra_cells(row: Row, model: Row | None) -> None:
    extras = [cell for cell in row.cells[2:] if cell]
    if extras and extras[0].startswith("{"):  # networkx writes attributes this way.
        return
    if not _all_numbers(extras):
        raise InputError(
            f"line {row.line}: only numbers may follow the two vertices; quote names that hold the delimiter, "
            "or choose the columns of vertices with --sides I J"
        )
    if model and len(row.cells) != len(model.cells):
        raise InputError(f"line {row.line} has {len(row.cells)} cells, but line {model.line} has {len(model.cells)}")


def _is_edge(row: Row, weight_column: int | None, layout: GraphLayout) -> bool:
    if weight_column is None or weight_column >= len(row.cells) or _number(row.cells[weight_column]) != 0:
        return True
    if layout.zero_weight is None:
        raise InputError(
            f"line {row.line}: a weight of 0 could mark an edge or its absence; "
            "give --zero-weight edge or --zero-weight absent"
        )
    return layout.zero_weight == "edge"


def _biadjacency(rows: list[Row], layout: GraphLayout) -> Reading:
    first = rows[0]
    header = _matrix_has_header(rows) if layout.header is None else layout.header
    body = rows[header:]
    names = [row.cells[0] for row in body]
    no_corner = header and bool(body) and all(len(row.cells) == len(first.cells) + 1 for row in body)  # As R writes.
    headings = [""] * no_corner + first.cells
    named = (header and headings[0].lower() in _NAME_HEADINGS) or 2 * sum(map(_is_name, names)) > len(names)
    # Numbers other than 0 and 1 in an unnamed first column may well be names.
    if not named and len(set(names)) == len(names) and not _all_bits(names) and _all_numbers(names):
        raise InputError(
            f"line {body[0].line}: the first column could hold names or entries; "
            "give the matrix a header with an empty first cell, and a first column of names"
        )
    check_shape(len(body), len(headings) - named)
    adjacency = np.zeros((len(body), len(headings) - named), dtype=bool)
    for entries, (number, cells) in zip(adjacency, body, strict=True):
        if len(cells) != len(headings):
            raise InputError(f"line {number} has {len(cells)} cells, but line {first.line} has {len(headings)}")
        entries[:] = [_entry(cell, number) for cell in cells[named:]]
    for name, line in (rows[-1].cells[0], rows[-1].line), (headings[-1], first.line):
        if name.lower() in _TOTALS:
            raise InputError(f"line {line}: {name!r} looks like a margin of totals; remove it, or rename the vertex")
    left = _distinct(names, [row.line for row in body]) if named else numbered_names(len(body))
    right = _distinct(headings[named:], [first.line] * adjacency.shape[1]) if header else ()
    labels = [f"its header on line {first.line}"] * header + ["names in its first column"] * named
    how = f"a biadjacency matrix with {' and '.join(labels) or 'no names'}"
    return Reading(Graph(adjacency, left, right or numbered_names(adjacency.shape[1])), how)


def _is_name(cell: str) -> bool:
    return _number(cell) is None


def _matrix_has_header(rows: list[Row]) -> bool:
    cells = rows[0].cells
    tail = cells[1:] or cells
    if all(map(_is_name, tail)) or not (cells[0] or _all_bits(tail)):
        return True
    if not cells[0] or (_all_numbers(tail) and not _all_bits(tail) and len(set(tail)) == len(tail)):
        raise InputError(f"line {rows[0].line} could hold names or entries; give --header or --no-header")
    return False


def _entry(cell: str, line: int) -> bool:
    number = _number(cell)
    if number is None or number < 0:
        raise InputError(f"line {line}: {cell[:40]!r} is not 0 or a positive number")
    return number > 0


def _distinct(names: list[str], lines: list[int]) -> tuple[str, ...]:
    seen = set()
    for name, line in zip(names, lines, strict=True):
        if name in seen or not name:
            raise InputError(
                f"line {line}: " + (f"the name {name[:40]!r} is used twice" if name else "a name is empty")
            )
        seen.add(name)
    return tuple(names)
