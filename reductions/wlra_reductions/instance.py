"""A generated instance, and the .npz file that holds it."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from wlra.model.arrays import Floats
from wlra.model.problem import Problem

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Instance:
    """Minimise sum (W * (A - X))**2 over X of rank k. `origin` says how it was made and what is known of OPT."""

    A: Floats
    W: Floats
    k: int
    origin: dict[str, Any]
    row_labels: tuple[str, ...] | None = None
    column_labels: tuple[str, ...] | None = None

    def problem(self) -> Problem:
        return Problem.from_arrays(
            self.A, self.W, rank=self.k, row_labels=self.row_labels, column_labels=self.column_labels
        )

    def to_npz(self) -> bytes:
        """The file's bytes. `origin` is stored as JSON text, so that reading it needs no pickle."""
        arrays: dict[str, Any] = {"A": self.A, "W": self.W, "k": self.k}
        arrays |= {"format_version": FORMAT_VERSION, "origin": json.dumps(self.origin, allow_nan=False)}
        if self.row_labels and self.column_labels:
            arrays |= {"row_labels": self.row_labels, "column_labels": self.column_labels}
        file = io.BytesIO()
        np.savez_compressed(file, **arrays)
        return file.getvalue()
