"""Array files: .npy, .npz, .mat and Matrix Market."""

import io
import math
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from wlra.errors import InputError
from wlra.files import limits
from wlra.files.layout import Beside, Contents, Layout
from wlra.files.selection import abridged, choose_columns
from wlra.files.spelling import marked_numbers
from wlra.model.inputs import as_table
from wlra.model.problem import MAX_DENSE_CELLS, Convention
from wlra.model.table import Entries, Labels, Table

VERSION = 1
_LABELS = ("row_labels", "column_labels")
WEIGHT_ARRAYS = {"W": Convention.WEIGHTS} | {convention.value: convention for convention in Convention}
_WEIGHT_LIKE = re.compile(
    r"(?i)(.*_)?(w|wts?|weights?|mask|sig|sigmas?|sd|std|err|errs|errors?|unc|uncertaint(y|ies)|i?var|variances?)"
)
_INSTANCE_ARRAYS = ("A", "k", *WEIGHT_ARRAYS)


def read_npy(path: Path, layout: Layout, role: str) -> Contents:
    with path.open("rb") as file:
        return Contents(_table(load_array(file), role))


def read_npz(path: Path, layout: Layout, role: str) -> Contents:
    with zipfile.ZipFile(path) as archive:

        def load(name: str) -> np.ndarray:
            with archive.open(f"{name}.npy") as file:
                return load_array(file)

        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if not {"format", "shape", "data"} <= set(names):
            return _named_contents(names, load, layout, role)
        limits.check_shape(tuple(load("shape").tolist()), entries=0)
        for name in names:
            with archive.open(f"{name}.npy") as file:
                _check_claim(file)
    from scipy.sparse import load_npz

    return Contents(_table(load_npz(path), role))


def read_mat(path: Path, layout: Layout, role: str) -> Contents:
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(str(path))[0] == 2:
        raise InputError("this is a version 7.3 file; save it again with save(..., '-v7')")
    claims = {name: (shape, kind) for name, shape, kind in whosmat(path)}

    small = [name for name, (shape, _) in claims.items() if math.prod(shape) <= MAX_DENSE_CELLS]
    tried: set[str] = set()

    def load(name: str) -> Any:
        shape, kind = claims[name]
        if kind in ("cell", "struct", "object", "char", "function", "opaque"):
            raise InputError(f"{name} is a {kind} array, not a matrix of numbers")
        limits.check_shape(shape, 0 if kind == "sparse" else None)
        if name not in tried:
            tried.update(_try_mat(path, [name, *(other for other in small if other in _INSTANCE_ARRAYS)]))
        return loadmat(path, variable_names=[name])[name]

    return _named_contents(list(claims), load, layout, role)


def _try_mat(path: Path, names: list[str]) -> list[str]:
    """scipy trusts a file's type codes and crashes on a damaged one, so a child process reads it first."""
    trial = "import sys, scipy.io; scipy.io.loadmat(sys.argv[1], variable_names=sys.argv[2:])"
    if subprocess.run([sys.executable, "-P", "-c", trial, str(path), *names], capture_output=True).returncode:
        raise InputError(f"this is not a readable .mat file ({names[0]} is damaged or cut short)")
    return names


def read_matrix_market(path: Path, layout: Layout, role: str) -> Contents:
    from scipy.io import mminfo, mmread

    m, n, entries, form, field, _ = mminfo(path)
    limits.check_shape((m, n), entries if form == "coordinate" else None)
    content = path.read_bytes() + b"\n"
    # scipy reads '1,5' or '1.5x' as far as it can and drops the rest, so each line's form is checked first.
    value = rb"[+-]?\d+" if "integer" in field else rb"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
    words = ([rb"\d+"] * 2 if form == "coordinate" else []) + ([] if field == "pattern" else [value])
    if field == "complex":
        raise InputError("it holds complex numbers; only real numbers can be fitted")
    lines = re.compile(
        rb"(?i)(?:[ \t]*(?:%[^\n]*)?\r?\n)*+[^\n]*\n(?:[ \t]*(?:" + rb"[ \t]+".join(words) + rb")?[ \t\r]*\n)*+"
    )
    match = lines.match(content)
    if match and match.end() < len(content):
        line = content.count(b"\n", 0, match.end()) + 1
        raise InputError(f"line {line} is not an entry of a Matrix Market '{form} {field}' file")
    return Contents(_table(mmread(io.BytesIO(content)), role))


def load_array(file: IO[bytes]) -> np.ndarray:
    _check_claim(file)
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _check_claim(file: IO[bytes]) -> None:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("it holds Python objects, which are not safe to load; save an array of numbers")
    limits.check_at_most(math.prod(shape), MAX_DENSE_CELLS, "cells")
    limits.check_at_most(math.prod(shape) * dtype.itemsize, 16 * MAX_DENSE_CELLS, "bytes in one array")


def _table(array: Any, role: str) -> Table:
    shape = array.shape if role == "A" else (*array.shape, 1, 1)[: max(2, array.ndim)]
    limits.check_shape(shape, getattr(array, "nnz", None))
    if hasattr(array, "check_format"):
        array.check_format(full_check=True)
    return as_table(array, role)


def _named_contents(names: list[str], load: Callable[[str], Any], layout: Layout, role: str) -> Contents:
    """A with its W and k; or the one array that the user, or the role, picks."""
    weight_names = [name for name in names if name in WEIGHT_ARRAYS]
    if layout.sheet is None and role == "A" and "A" in names:
        if len(weight_names) > 1:
            raise InputError(f"it holds both {' and '.join(weight_names)}; keep only one")
        if "format_version" in names and load("format_version").ravel().tolist() != [VERSION]:
            raise InputError(f"its format_version is {load('format_version')!s:.20}; this wlra reads {VERSION}")
        table = _table(load("A"), "A")
        rows, columns = (
            _labels(load(name), name, count) if name in names else None
            for name, count in zip(_LABELS, table.shape, strict=True)
        )
        table = replace(table, row_labels=rows, column_labels=columns)
        known = ("A", "k", "format_version", "origin", *_LABELS, *weight_names)
        if unused := [name for name in names if name not in known]:
            if not weight_names and (suspects := list(filter(_WEIGHT_LIKE.fullmatch, unused))):
                raise InputError(
                    f"the array {suspects[0]!r} may hold weights; name it W, sigma or inverse_variance, "
                    "or give --sheet A to read the values alone"
                )
            table = replace(table, notes=(f"did not use the array {abridged(unused)}",))
        contents = Contents(table, rank=_rank(load("k")) if "k" in names else None)
        for name in weight_names:
            contents = replace(contents, given=_table(load(name), WEIGHT_ARRAYS[name]), convention=WEIGHT_ARRAYS[name])
        return contents
    fitting = [name for name in weight_names if WEIGHT_ARRAYS[name] == role]
    picked = [name for name in names if name == layout.sheet] if layout.sheet else fitting or names
    if len(picked) != 1:
        raise InputError(f"the arrays are {abridged(names) or 'absent'}; name the table A, or choose one with --sheet")
    return Contents(_table(load(picked[0]), role))


def _labels(stored: np.ndarray, name: str, count: int) -> Labels:
    if stored.size != count:
        raise InputError(f"{name} has {stored.size} labels, but A needs {count}")
    return tuple(map(str, stored.ravel().tolist()))


def _rank(stored: np.ndarray) -> int:
    if stored.size != 1 or stored.dtype.kind not in "iuf" or not float(stored.item()).is_integer():
        raise InputError("k must be one whole number")
    return int(stored.item())


def narrowed(contents: Contents, layout: Layout, beside: Beside | None, like: Contents | None) -> Contents:
    """Apply --missing and the options that choose columns, which go by position unless the file has labels."""
    table, given, width = contents.table, contents.given, contents.table.shape[1]
    if markers := list(marked_numbers(layout.missing)):
        cells = table.cells.values if isinstance(table.cells, Entries) else table.cells
        cells[np.isin(cells, markers)] = np.nan
    values, weights = ([], []) if like else choose_columns(table.column_labels, width, range(width), layout, beside)
    if like:
        values = list(like.used if like.width == width else range(width))
    if given and beside:
        raise InputError(f"it holds its own {contents.convention}; give --sheet A to read the values alone")
    if beside:
        given = replace(_columns(table, list(dict.fromkeys(weights))), column_labels=None)
        contents = replace(contents, given=given, convention=beside.convention)
    elif given and given.shape[1] == width:
        contents = replace(contents, given=_columns(given, values))
    return replace(contents, table=_columns(table, values), width=width, used=tuple(values))


def _columns(table: Table, columns: list[int]) -> Table:
    if columns == list(range(table.shape[1])):
        return table
    shape = table.shape[0], len(columns)
    if table.column_labels:
        table = replace(table, column_labels=tuple(table.column_labels[column] for column in columns))
    if not isinstance(table.cells, Entries):
        return replace(table, shape=shape, cells=table.cells[:, columns])
    place = np.full(table.shape[1], -1)
    place[columns] = np.arange(len(columns))
    rows, old, values = table.cells
    kept = place[old] >= 0
    return replace(table, shape=shape, cells=Entries(rows[kept], place[old[kept]], values[kept]))
