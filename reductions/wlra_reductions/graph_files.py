"""Read a bipartite graph from a file: an edge list, a KONECT file or a biadjacency matrix."""

import re
from pathlib import Path

import numpy as np

from wlra.errors import InputError
from wlra.files.binary import read_matrix_market
from wlra.files.layout import Layout
from wlra.files.rows import Row, text_lines, text_pieces
from wlra.files.tables import naming, read_rows, read_table
from wlra.model.table import Table
from wlra_reductions.graph import Graph, check_shape
from wlra_reductions.graph_tables import GraphLayout, Reading, table_graph

MAX_LINES = 150_000

_COMMENT = re.compile(r"\s*[#%]([\s#%]|$)")
_KONECT_KIND = re.compile(r"\s*%\s*(bip|sym|asym)\b")
_NETWORKX_ATTRIBUTES = re.compile(r"\S+ \S+ \{.*\}\s*")


def read_graph(path: Path, layout: GraphLayout | None = None) -> Reading:
    """Return the graph, and a phrase that says how the file was read. Every error names the file."""
    layout = layout or GraphLayout()
    if path.suffix.lower() in (".npz", ".npy", ".mat"):
        table = read_table(path)
        with naming(path):
            return Reading(_matrix_graph(table, counts=False), "a biadjacency matrix")
    if path.suffix.lower() == ".xlsx":
        rows = read_rows(path)
        with naming(path):
            return table_graph(rows, layout)
    with naming(path):
        start = next(text_pieces(path, layout.encoding), "").lstrip()
        if start.lower().startswith("%%matrixmarket") or path.suffix.lower() in (".mtx", ".mm"):
            return Reading(_matrix_market(path), "a Matrix Market biadjacency matrix")
        lines = _limited_lines(path, layout.encoding)
        if _KONECT_KIND.match(start):
            return Reading(_konect(lines), "a KONECT file")
        listed = ".edges" in path.suffixes or ".edgelist" in path.suffixes
        return table_graph(_text_rows(path, lines, layout), layout, named_as_edges=listed)


def _limited_lines(path: Path, encoding: str | None) -> list[str]:
    pieces, count = [], 0
    for piece in text_pieces(path, encoding):
        pieces.append(piece)
        count += piece.count("\n")
        if count > MAX_LINES:
            raise InputError(f"the file passes the limit of {MAX_LINES:,} lines; more edges can be read from .mtx")
    return "".join(pieces).split("\n")


def _text_rows(path: Path, lines: list[str], layout: GraphLayout) -> list[Row]:
    comments = [number for number, line in enumerate(lines, 1) if _COMMENT.match(line)]
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), None)
    if first is None:
        return []
    delimiter = layout.delimiter or (" " if _NETWORKX_ATTRIBUTES.fullmatch(first) else None)
    skipped = ",".join(map(str, comments)) or None
    split = text_lines(path, Layout(skip_lines=skipped, delimiter=delimiter, encoding=layout.encoding))
    rows = []
    for row in sorted(split.rows + split.comments):
        if not lines[row.line - 1].lstrip().startswith(("#", "%")):
            rows.append(row)
        elif len(row.cells) == split.width:
            raise InputError(
                f"line {row.line}: {row.cells[0][:40]!r} could start a comment or be a name; "
                "put a space after the mark of a comment, or quotes around a name"
            )
    return rows


def _matrix_market(path: Path) -> Graph:
    from scipy.io import mminfo

    try:
        m, n = mminfo(path)[:2]
        check_shape(m, n)
        if m * n == 0:
            return Graph.numbered(np.zeros((m, n), dtype=bool))
        return _matrix_graph(read_matrix_market(path, Layout(), "A").table, counts=True)
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(reason[0].lower() + reason[1:] if reason.startswith("Line") else reason) from None


def _matrix_graph(table: Table, counts: bool) -> Graph:
    check_shape(*table.shape)
    cells = table.cells
    rows, columns, values = (*np.nonzero(cells), cells[cells != 0]) if isinstance(cells, np.ndarray) else cells
    faulty = ~(np.isfinite(values) & (values >= 0) if counts else np.isin(values, (0, 1)))
    if faulty.any():
        at = faulty.argmax()
        allowed = "0 or a positive number" if counts else "0 or 1"
        raise InputError(f"row {rows[at] + 1}, column {columns[at] + 1} is {values[at]:g}, not {allowed}")
    adjacency = np.zeros(table.shape, dtype=bool)
    adjacency[rows[values > 0], columns[values > 0]] = True
    numbered = Graph.numbered(adjacency)
    return Graph(adjacency, table.row_labels or numbered.left, table.column_labels or numbered.right)


def _konect(lines: list[str]) -> Graph:
    """'% bip ...', perhaps '% EDGES LEFT RIGHT', then one edge a line. Weights and times do not matter."""
    rows = [Row(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    if "bip" not in " ".join(rows[0].cells).lstrip("% ").split()[:1]:
        raise InputError(f"line {rows[0].line}: this KONECT graph is not bipartite ('% bip')")
    sizes = len(rows) > 1 and re.fullmatch(r"% ?(\d{1,18}) (\d{1,18}) (\d{1,18})", " ".join(rows[1].cells), re.ASCII)
    edges = [row for row in rows if not row.cells[0].startswith("%")]
    pairs = np.zeros((len(edges), 2), dtype=np.int64)
    for pair, (number, cells) in zip(pairs, edges, strict=True):
        if not re.fullmatch(r"([1-9]\d{0,17} ){2}([-+.\deE]+ ){0,2}", " ".join(cells) + " ", re.ASCII):
            raise InputError(f"line {number}: expected two vertex numbers from 1 up, then at most a weight and a time")
        pair[:] = int(cells[0]), int(cells[1])
    count, m, n = map(int, sizes.groups()) if sizes else (len(edges), *pairs.max(axis=0, initial=0).tolist())
    check_shape(m, n)
    beyond = (pairs > (m, n)).any(axis=1)
    if beyond.any():
        raise InputError(f"line {edges[beyond.argmax()].line}: a vertex is beyond the {m} x {n} declared")
    adjacency = np.zeros((m, n), dtype=bool)
    adjacency[pairs[:, 0] - 1, pairs[:, 1] - 1] = True
    if count not in (len(edges), adjacency.sum()):
        raise InputError(f"line {rows[1].line} declares {count} edges, but the file lists {len(edges)}")
    return Graph.numbered(adjacency)
