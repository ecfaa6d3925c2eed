"""Saving a result as a folder of files, and loading it again."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from wlra.errors import InputError, InvalidCertificate
from wlra.files import limits
from wlra.files.writing import check_writable, csv_text, json_text, write_files
from wlra.model.cells import Cells
from wlra.model.certificate import Certificate
from wlra.model.problem import MAX_DENSE_CELLS, Convention
from wlra.model.record import Record, Status

FORMAT, VERSION = "wlra-result", 1
FILE_NAMES = ("U.csv", "V.csv", "fitted.csv", "certificate.json", "result.json")


def result_fields(result: Record) -> dict[str, Any]:
    """What `--json` prints: everything but the matrices. Cells are given by label, or else counted from 1."""

    def listed(count: int, first: list[tuple[int, int]]) -> dict[str, Any]:
        rows, columns = result.row_labels, result.column_labels
        cells = [[rows[i] if rows else i + 1, columns[j] if columns else j + 1] for i, j in first]
        return {"count": count, "first": cells}

    fields = {
        "format": FORMAT,
        "version": VERSION,
        "status": result.status.value,
        "cost": result.cost,
        "lower_bound": result.lower_bound,
        "gap": result.gap,
        "method": result.method,
        "reason": result.reason,
        "rank": result.certificate.rank,
        "shape": result.cells.shape,
        "convention": result.convention.value,
        "objective": result.convention.objective,
        "eps": result.eps,
        "seed": result.seed,
        "seconds": result.seconds,
        "nodes": result.nodes,
        "undetermined": listed(result.cells.undetermined_count, result.cells.first_undetermined),
        "diverging": listed(result.cells.diverging_count, result.cells.first_diverging),
        "notes": result.notes,
    }
    return fields | {name: value for name, value in result.details.items() if name not in fields}


def save_result(result: Record, directory: Path | str, force: bool = False) -> None:
    """Write U.csv, V.csv, fitted.csv, certificate.json and result.json. Replace nothing without `force`.

    A table past the limit on dense cells gets no fitted.csv. After centring, fitted.csv has the means added back.
    """
    folder = Path(directory)
    check_writable([folder / name for name in FILE_NAMES], force)
    rows, columns = result.row_labels, result.column_labels
    components = [f"component_{index + 1}" for index in range(len(result.V))]
    texts = {
        "U.csv": csv_text(result.U, rows, components if rows else None),
        "V.csv": csv_text(result.V, components if columns else None, columns),
    }
    if has_fitted_file(result):
        texts["fitted.csv"] = csv_text(result.fitted + np.array(result.details.get("column_means", 0.0)), rows, columns)
    texts["certificate.json"] = result.certificate.to_json()
    stored = {
        "certificate_sha256": _digest(texts["certificate.json"].encode()),
        "details": list(result.details),
        "row_labels": rows,
        "column_labels": columns,
        "cells": result.cells.to_dict(),
    }
    texts["result.json"] = json_text(result_fields(result) | {"stored": stored})
    write_files({folder / name: text for name, text in texts.items()}, force)
    if "fitted.csv" not in texts:
        (folder / "fitted.csv").unlink(missing_ok=True)  # It would belong to the result just replaced.


def has_fitted_file(result: Record) -> bool:
    return len(result.U) * result.V.shape[1] <= MAX_DENSE_CELLS


def load_result(directory: Path | str) -> Record:
    """Load what `save_result` wrote. Loading proves nothing: `wlra.verify` checks the certificate against the data."""
    path, certificate_path = Path(directory) / "result.json", Path(directory) / "certificate.json"
    record, proof = _read(path), _read(certificate_path)
    try:
        fields = json.loads(record)
        if fields["format"] != FORMAT or fields["version"] != VERSION:
            raise InputError(f"it is {fields['format']!r} {fields['version']!r}; this wlra reads {FORMAT!r} {VERSION}")
        if fields["stored"]["certificate_sha256"] != _digest(proof):
            raise InputError("the certificate.json beside it is damaged, or belongs to another result")
        return _result(fields, Certificate.from_json(proof.decode()))
    except (InputError, InvalidCertificate) as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: the file is damaged ({type(error).__name__}: {error})") from None


def load_certificate(path: Path | str) -> Certificate:
    """Read a certificate file, or the one in a result's folder. Raises InvalidCertificate if it is damaged."""
    path = Path(path)
    try:
        return Certificate.from_json(_read(path / "certificate.json" if path.is_dir() else path).decode("utf-8-sig"))
    except UnicodeError:
        raise InvalidCertificate("the file is not UTF-8 text") from None


def _result(fields: dict[str, Any], certificate: Certificate) -> Record:
    stored = fields["stored"]
    cells = Cells.from_dict(stored["cells"])
    shape = len(certificate.U), certificate.V.shape[1]
    rows, columns = (None if stored[name] is None else tuple(stored[name]) for name in ("row_labels", "column_labels"))
    if cells.shape != shape or (len(rows or certificate.U), len(columns or certificate.V.T)) != shape:
        raise InputError("its cells or labels do not fit the factors")
    if (fields["cost"], fields["lower_bound"]) != (certificate.cost, certificate.lower_bound):
        raise InputError("its cost or lower bound is not the certificate's")
    return Record(
        U=certificate.U,
        V=certificate.V,
        cost=certificate.cost,
        lower_bound=certificate.lower_bound,
        status=Status(fields["status"]),
        method=str(fields["method"]),
        reason=str(fields["reason"]),
        certificate=certificate,
        convention=Convention(fields["convention"]),
        cells=cells,
        eps=float(fields["eps"]),
        seed=int(fields["seed"]),
        seconds=float(fields["seconds"]),
        nodes=int(fields["nodes"]),
        details={name: fields[name] for name in stored["details"]},
        notes=tuple(fields["notes"]),
        row_labels=rows,
        column_labels=columns,
    )


def _read(path: Path) -> bytes:
    try:
        limits.check_at_most(path.stat().st_size, limits.MAX_BINARY_BYTES, f"bytes in {path}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
