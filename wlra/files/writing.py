"""Turning results into text, and putting it on disk without losing anything."""

import csv
import io
import json
import math
import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from wlra.errors import InputError
from wlra.model.arrays import Floats

_MOST_BITS = 13_000
_SIGNED_NUMBER = re.compile(r"[+-][\d.]+")


def check_writable(paths: Iterable[Path], force: bool = False) -> None:
    """Raise InputError unless every path can be written, and, without `force`, none exists."""
    for path in map(Path, paths):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file; choose another name")
        if os.path.lexists(path) and not force:
            raise InputError(
                f"{path} already exists; choose another place, or replace it with --force (in Python, force=True)"
            )
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"cannot write {path}: {folder} is not a writable folder")


def write_files(contents: Mapping[Path, str | bytes], force: bool = False) -> None:
    """Write every file under a draft name, and only then rename them all into place."""
    check_writable(contents, force)
    drafts = {}
    try:
        for name, content in contents.items():
            path = Path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.with_name(f".{secrets.token_hex(8)}.part")
            with drafts[path].open("xb") as draft:
                draft.write(content.encode() if isinstance(content, str) else content)
                draft.flush()
                os.fsync(draft.fileno())
        check_writable(contents, force)
        for path, written in drafts.items():
            written.replace(path)
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)


def json_text(fields: Mapping[str, Any]) -> str:
    """Strict JSON: NaN and infinity become null, and an integer too long for Python's reader becomes text."""
    return json.dumps(_plain(fields), indent=2, allow_nan=False, default=str) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, int) and value.bit_length() > _MOST_BITS:
        return f"{Decimal(value):f}"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def csv_text(
    values: Floats, row_labels: Sequence[str] | None = None, column_labels: Sequence[str] | None = None
) -> str:
    """A table whose numbers read back exactly. NaN is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    if column_labels is not None:
        writer.writerow([""] * (row_labels is not None) + [as_text(label) for label in column_labels])
    for index, row in enumerate(values):
        label = [] if row_labels is None else [as_text(row_labels[index])]
        writer.writerow(label + ["" if math.isnan(value) else repr(value) for value in row.tolist()])
    return text.getvalue()


def as_text(label: str) -> str:
    """Put an apostrophe before a label that a spreadsheet would run as a formula."""
    label = label.replace("\r", "\n")
    runs = label.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED_NUMBER.fullmatch(label)
    return f"'{label}" if runs else label
