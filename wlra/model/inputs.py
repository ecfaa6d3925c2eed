"""From lists, numpy and masked arrays, pandas frames and scipy sparse matrices to a Problem."""

import sys
from numbers import Integral, Real
from typing import Any

import numpy as np

from wlra.errors import CellError, InputError
from wlra.model.arrays import Floats
from wlra.model.problem import Convention, Problem
from wlra.model.table import Entries, Table, weighted_problem


def as_problem(A: Any, *, rank: int, weights: Any = None, sigma: Any = None, inverse_variance: Any = None) -> Problem:
    """Validate the inputs of a solve.

    NaN, None, a masked cell and a cell that a sparse matrix does not store are missing; a stored zero is observed.
    The weights are one number or a table of A's shape. Two frames are matched by their labels.
    """
    offered = dict(zip(Convention, (weights, sigma, inverse_variance), strict=True))
    chosen = [convention for convention, given in offered.items() if given is not None]
    if len(chosen) > 1:
        raise InputError(f"give only one of {' and '.join(chosen)}")
    table = as_table(A)
    if not chosen:
        return weighted_problem(table, None, Convention.WEIGHTS, rank)
    convention, given = chosen[0], offered[chosen[0]]
    if isinstance(given, Real):
        return weighted_problem(table, Table.of(np.broadcast_to(float(given), table.shape)), convention, rank)
    if np.ma.isMaskedArray(given) and convention is not Convention.SIGMA:
        given = given.filled(0)
    return weighted_problem(table, as_table(given, convention), convention, rank)


def as_table(data: Any, name: str = "A") -> Table:
    # A caller who holds a frame or a sparse matrix has imported its library already, so we need not.
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(data):
        _check_matrix(data.shape, name)
        listed = data.tocoo()
        return Table(listed.shape, Entries(listed.row, listed.col, as_floats(listed.data, name)))
    if pandas and isinstance(data, pandas.DataFrame):
        return _frame_table(data, name)
    if not isinstance(data, np.ndarray):
        data = np.array(data, dtype=object)
    _check_matrix(data.shape, name)
    if np.ma.isMaskedArray(data):
        return Table.of(np.where(np.ma.getmaskarray(data), np.nan, as_floats(np.asarray(data.filled(0)), name)))
    return Table.of(as_floats(np.asarray(data), name))


def _check_matrix(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise CellError(f"{name} must be a matrix, with rows of equal length, but has shape {shape}", name)


def _frame_table(frame: Any, name: str) -> Table:
    _check_matrix(frame.shape, name)
    values = np.empty(frame.shape)
    for index, (label, column) in enumerate(frame.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            cells = column.to_numpy()
        else:
            cells = np.where(column.isna(), None, column.to_numpy(dtype=object))
        try:
            values[:, index] = as_floats(cells, name)
        except CellError as error:
            raise CellError(f"column {label!r} of {error}", name) from None
    return Table.of(values, tuple(map(str, frame.index)), tuple(map(str, frame.columns)))


def as_floats(array: np.ndarray, name: str = "A") -> Floats:
    """Convert to doubles. The proof is about A as given, so a value of A that would change is refused."""
    if array.dtype.kind == "O":
        values = np.array([_as_float(cell, array.shape, at, name) for at, cell in enumerate(array.flat)])
        return values.reshape(array.shape)
    if array.dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, f"{array.dtype} values")
        raise CellError(f"{name} holds {kind}; only real numbers can be fitted", name)
    with np.errstate(over="ignore"):
        values = array.astype(float, copy=False)
    if name == "A" and array.dtype.kind in "iu":
        for at in np.flatnonzero(np.abs(values) >= 2.0**53):
            _as_float(array.flat[at], array.shape, int(at), name)
    elif name == "A" and array.itemsize > 8 and not np.array_equal(values, array, equal_nan=True):
        raise CellError("A holds more digits than a double does; round it first, with astype(float)")
    return values


def _as_float(cell: Any, shape: tuple[int, ...], at: int, name: str) -> float:
    if cell is None or cell is np.ma.masked:
        return np.nan
    complaint = "only real numbers can be fitted"
    if not isinstance(cell, str | bytes | complex | np.complexfloating | np.ndarray):
        try:
            value = float(cell)
            if name != "A" or not isinstance(cell, Integral) or value == int(cell):
                return value
            complaint = "a double cannot hold it exactly; round it first, with float()"
        except OverflowError:
            complaint = "a double cannot hold it"
        except (TypeError, ValueError):
            pass
    position = [int(index) + 1 for index in np.unravel_index(at, shape)]
    place = f"row {position[0]}, column {position[1]}" if len(shape) == 2 else f"entry {position[0]}"
    raise CellError(f"{name} at {place} is {cell!r:.40}: {complaint}", name)
