"""What a solve hands back."""

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from wlra.model.arrays import Floats
from wlra.model.cells import Cells
from wlra.model.certificate import Certificate, relative_gap
from wlra.model.objective import Objective
from wlra.model.problem import Convention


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
class Record:
    """All that a solve found, and all that is stored of it."""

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
    def objective(self) -> Objective:
        return self.certificate.objective

    @property
    def row_offsets(self) -> Floats:
        """Zeros, unless they were fitted."""
        return self.certificate.offsets()[0]

    @property
    def column_offsets(self) -> Floats:
        return self.certificate.offsets()[1]

    @property
    def gap(self) -> float:
        """cost / lower_bound - 1."""
        return relative_gap(self.cost, self.lower_bound)

    @property
    def fitted(self) -> Floats:
        """U V plus the offsets, with NaN where the data do not determine a cell."""
        fitted = self.U @ self.V + self.row_offsets[:, None] + self.column_offsets
        fitted[self.cells.undetermined_mask()] = math.nan
        return fitted

    def __repr__(self) -> str:
        return (
            f"Result({self.status}, cost={self.cost:.9g}, lower_bound={self.lower_bound:.9g}, gap={self.gap:.2g}, "
            f"method={self.method}, {len(self.U)} x {self.V.shape[1]} at rank {len(self.V)})"
        )
