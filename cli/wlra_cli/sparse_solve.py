"""`wlra solve --method sparse`: a matrix whose unlisted cells are zeros, fitted without making it dense."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wlra_cli.options import FILE, Function, as_layout
from wlra_cli.output import BadInput
from wlra_cli.scalable_output import check_factor_outputs, deliver_factors

if TYPE_CHECKING:
    from wlra.files.layout import Layout
    from wlra.model.arrays import Floats
    from wlra.model.table import Labels

_SIDES = ("row_weights", "column_weights")


def sparse_options(function: Function) -> Function:
    for side in ("column", "row"):
        text = f"One weight for each {side}, for --method sparse."
        function = click.option(f"--{side}-weights", type=FILE, help=text)(function)
    return function


def solved_as_sparse(
    file: Path, rank: int | range | None, as_json: bool, out: Path | None, plot: str | None, force: bool, options: dict
) -> bool:
    """Take the `sparse_options` out of `options`. If the method is `sparse`, do the whole solve, and return True."""
    weight_files = [options.pop(side) for side in _SIDES]
    if options["method"] != "sparse":
        if any(weight_files):
            raise BadInput("--row-weights and --column-weights go with --method sparse; other methods take --weights")
        return False

    from scipy.sparse import coo_array

    from wlra.approximate.sparse import sparse_approximation
    from wlra.files.layout import Layout
    from wlra.files.tables import naming, read_contents
    from wlra.model.table import Entries

    layout = as_layout(**{field.name: options.pop(field.name, None) for field in fields(Layout)})
    chosen = {name: value for name in ("eps", "seed", "sketch") if (value := options.pop(name, None)) is not None}
    for name, value in (options | {"plot": plot}).items():
        if name != "method" and value is not None and value is not False:
            advice = "; it takes --row-weights and --column-weights" if isinstance(value, Path) else ""
            raise BadInput(f"--method sparse does not take --{name.replace('_', '-')}{advice}")
    check_factor_outputs(out, [file, *weight_files], force)
    contents = read_contents(file, replace(layout, absent="missing"))
    table, rank = contents.table, rank or contents.rank
    if not isinstance(rank, int):
        raise BadInput("--method sparse needs one rank, as in --rank 10")
    if contents.given:
        raise BadInput(f"{file} holds a weight for each cell, which --method sparse cannot use; leave --method out")
    (m, n), A, notes = table.shape, table.cells, [note for note in table.notes if not note.startswith("unlisted")]
    if isinstance(A, Entries):
        if len(A.values) < m * n and layout.absent != "zero":
            raise BadInput(
                f"--method sparse takes the unlisted cells of {file} for zeros; if they are, add --absent zero"
            )
        A = coo_array((A.values, (A.rows, A.columns)), shape=table.shape)
    for side, path, labels in zip(_SIDES, weight_files, (table.row_labels, table.column_labels), strict=True):
        chosen[side] = _read_weights(path, labels, layout) if path else None
    with naming(file):
        result = sparse_approximation(A, rank=rank, **chosen)

    objective = "sum (row weight * column weight * (A - U V))^2" if any(weight_files) else "sum (A - U V)^2"
    report = [
        ("read", "; ".join(notes)),
        ("objective", f"{objective} over all {m:,} x {n:,} cells, zeros included"),
        ("method", f"sparse ({result.method}), rank {rank}"),
        ("cost", f"{result.cost:.10g}, which is {result.cost / (result.total or 1):.2%} of the cost of no fit"),
        ("status", "unproved"),
        ("guarantee", result.guarantee),
    ]
    extra: dict[str, Any] = {"lower_bound": 0.0, "gap": None, "objective": objective, "read": notes}
    deliver_factors(result, (table.row_labels, table.column_labels), report, extra, as_json, out, force)
    return True


def _read_weights(path: Path, wanted: "Labels", layout: "Layout") -> "Floats":
    """One row or one column of numbers, matched by name if both it and the matrix have names."""
    from wlra.files.tables import read_table

    table = read_table(path, as_layout(encoding=layout.encoding, decimal=layout.decimal))
    if 1 not in table.shape:
        raise BadInput(f"{path}: expected one row or one column of weights, not {table.shape[0]} x {table.shape[1]}")
    weights, labels = table.dense().ravel(), table.row_labels if table.shape[1] == 1 else table.column_labels
    if not (labels and wanted) or labels == wanted:
        return weights
    if strangers := set(labels) ^ set(wanted):
        raise BadInput(f"{path}: {min(strangers)!r} is in only one of the matrix and these weights")
    place = {label: index for index, label in enumerate(labels)}
    if len(place) < len(labels):
        raise BadInput(f"{path}: a name repeats, so the weights cannot be matched to the matrix")
    return weights[[place[label] for label in wanted]]
