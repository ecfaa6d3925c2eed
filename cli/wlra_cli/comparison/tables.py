"""The rows of a comparison as text, JSON, CSV and LaTeX."""

import csv
import io
import json
import math
from dataclasses import asdict, fields

from wlra.files.writing import as_text
from wlra_cli.comparison.rows import Row
from wlra_cli.output import printable, rounded_down

FORMAT_VERSION = 1
HEADINGS = ("instance", "method", "best cost", "median", "lower bound", "ratio", "success", "seconds", "status")
_TEXT_COLUMNS = (0, 1, 8)
_UNPROVED = "* The optimum is not proved: this is the share of starts that reach the best cost found."
_LATEX_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _record(row: Row) -> dict[str, object]:
    finite = {name: None if value == math.inf else value for name, value in asdict(row).items()}
    return finite | {"format_version": FORMAT_VERSION}


def json_table(rows: list[Row]) -> str:
    return json.dumps([_record(row) for row in rows], indent=2, allow_nan=False) + "\n"


def csv_table(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*(field.name for field in fields(Row)), "format_version"])
    for row in rows:
        writer.writerow(as_text(value) if isinstance(value, str) else value for value in _record(row).values())
    return text.getvalue()


def text_table(rows: list[Row]) -> str:
    cells = [HEADINGS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = ["<" if column in _TEXT_COLUMNS else ">" for column in range(len(HEADINGS))]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, aligned, widths, strict=True)).rstrip()
        for line in cells
    ]
    for position, row in enumerate(rows, 1):
        lines[position] += f" ({printable(row.note)})" if row.note else ""
    return "\n".join(lines + _footnotes(rows)) + "\n"


def latex_table(rows: list[Row]) -> str:
    """A tabular for the booktabs package."""

    def line(cells: tuple[str, ...]) -> str:
        return " & ".join(cell.replace("_", " ") if column == 8 else cell.translate(_LATEX_ESCAPES)
                          for column, cell in enumerate(cells)) + r" \\"  # fmt: skip

    lines = [r"\begin{tabular}{llrrrrrrl}", r"\toprule", line(HEADINGS)]
    for position, row in enumerate(rows):
        opens = position == 0 or row.instance != rows[position - 1].instance
        lines += [r"\midrule", line(_cells(row))] if opens else [line(("", *_cells(row)[1:]))]
    lines.append(r"\bottomrule")
    lines += [rf"\multicolumn{{{len(HEADINGS)}}}{{l}}{{\footnotesize {note}}} \\" for note in _footnotes(rows)]
    return "\n".join([*lines, r"\end{tabular}"]) + "\n"


def _footnotes(rows: list[Row]) -> list[str]:
    return [_UNPROVED] if any(row.success_rate is None and row.starts for row in rows) else []


def _cells(row: Row) -> tuple[str, ...]:
    def shown(number: float | None, style: str) -> str:
        return "-" if number is None else format(number, style)

    unproved = "*" if row.success_rate is None and row.starts else ""
    return (
        printable(row.instance),
        row.method,
        shown(row.cost, ".7g"),
        shown(row.median_cost, ".7g"),
        rounded_down(row.lower_bound, 7),
        shown(row.ratio, ".4f" if (row.ratio or 0) < 1000 else ".3g"),
        shown(row.best_known_rate, ".0%") + unproved,
        shown(row.seconds if row.starts or row.seconds else None, ".3f"),
        row.status,
    )
