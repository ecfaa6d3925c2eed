"""Shrinking caps: a proof that stays with one subspace, and needs no charts."""

import numpy as np

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.linalg import is_positive_semidefinite
from wlra.check.checker import Checker
from wlra.check.instance import Instance, floats, require
from wlra.check.subspaces.minorant import Charges, minorant
from wlra.check.subspaces.ratios import ratios
from wlra.check.subspaces.region import cap_region
from wlra.model.arrays import Floats
from wlra.model.proof import Caps


class Cap:
    """Outside the cap the cost is at least `level`; inside, at least `floor`."""

    def __init__(self, instance: Instance, row_scale: Floats, basis: Floats, level: float) -> None:
        require(level > 0, "the level must be positive")
        self.instance, self.level, self._row_scale, self._basis = instance, level, row_scale, basis
        self._forms = ratios(instance, row_scale, basis)
        self._lines: list[tuple[float, float]] = []
        self.sine, self.floor = 1.0, 0.0
        self._matrix: Ball | None = None

    @property
    def bound(self) -> float:
        return min(self.level, self.floor)

    def proof(self) -> Caps:
        offsets, slopes = np.array(self._lines).reshape(-1, 2).T
        return Caps(self._row_scale, self._basis, self.level, offsets, slopes)

    def _minorant(self) -> Ball:
        if self._matrix is None:
            no_charges = Charges(np.zeros((0, self._forms.columns), dtype=bool), np.zeros(0))
            self._matrix = minorant(self._forms, cap_region(self._forms, self.sine), no_charges, self.level).matrix[0]
        return self._matrix

    def approximate_minorant(self) -> Floats:
        return self._minorant().mid

    def narrow(self, offset: float, slope: float) -> bool:
        """If cost >= offset + slope sin^2 can be shown on the cap, shrink it accordingly."""
        Q, size = self._minorant(), self._forms.size
        line = Ball.of(np.minimum(np.arange(size, dtype=float), 1.0)) * slope + offset
        if not is_positive_semidefinite(Q - line.as_diagonal(size)):
            return False
        self._lines.append((offset, slope))
        self.floor = max(self.floor, min(offset, float((Ball.of(self.sine).squared() * slope + offset).lower())))
        if slope > 0:
            self.sine = min(self.sine, float(((Ball.of(self.level) - offset) / slope).sqrt().upper()))
            self._matrix = None
        return True


def check(instance: Instance, step: Caps, checker: Checker) -> float:
    offsets = floats(step.offsets, "offsets", None)
    slopes = floats(step.slopes, "slopes", len(offsets))
    cap = Cap(instance, step.row_scale, step.basis, step.level)
    for index, (offset, slope) in enumerate(zip(offsets, slopes, strict=True)):
        require(cap.narrow(float(offset), float(slope)), f"cap {index}: the minorant does not support its claim")
    return cap.bound
