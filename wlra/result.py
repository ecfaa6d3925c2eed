"""What a solve hands back."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from wlra.arrays import Floats
from wlra.cells import Cells
from wlra.certificate import Certificate, relative_gap
from wlra.problem import Convention


class Status(StrEnum):
    OPTIMAL = "optimal"
    EXACT_FIT = "exact_fit"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"
    UNPROVED = "unproved"


class Progress(NamedTuple):
    """The state of a running solve. `lower_bound` has been checked."""

    stage: str
    seconds: float
    nodes: int
    lower_bound: float
    cost: float


@dataclass(frozen=True)
class Proposal:
    """What a method offers before any check."""

    U: Floats
    V: Floats
    details: dict[str, Any] = field(default_factory=dict)
    """The method's own JSON fields. An unchecked or probabilistic bound goes here, under a name that says so."""
    notes: tuple[str, ...] = ()
    """Sentences for the report."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    U: Floats
    V: Floats
    cost: float
    lower_bound: float
    status: Status
    method: str
    reason: str
    """Why this method was used."""
    certificate: Certificate
    convention: Convention
    cells: Cells
    """The missing cells that are undetermined, or diverge."""
    eps: float
    seed: int
    seconds: float
    nodes: int
    details: dict[str, Any]
    notes: tuple[str, ...]
    row_labels: tuple[str, ...] | None
    column_labels: tuple[str, ...] | None

    @property
    def gap(self) -> float:
        """cost / lower_bound - 1."""
        return relative_gap(self.cost, self.lower_bound)

    @property
    def fitted(self) -> Floats:
        """U V, with NaN where the data do not determine a cell."""
        fitted = self.U @ self.V
        fitted[self.cells.undetermined_mask()] = math.nan
        return fitted

    def save(self, directory: str | Path, force: bool = False) -> None:
        """Write the files of `wlra solve --out`, which `wlra.load` reads back."""
        from wlra.files.results import save_result

        save_result(self, Path(directory), force=force)

    def __repr__(self) -> str:
        return (
            f"Result({self.status}, cost={self.cost:.9g}, lower_bound={self.lower_bound:.9g}, gap={self.gap:.2g}, "
            f"method={self.method}, {len(self.U)} x {self.V.shape[1]} at rank {len(self.V)})"
        )
