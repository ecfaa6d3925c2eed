"""The spectral bound: rank-one weights under W are solved by an SVD, and the rest is replaced by a tangent."""

import numpy as np

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.linalg import tail_energy
from wlra.check.checker import Checker
from wlra.check.instance import Instance, floats, positives, require
from wlra.model.arrays import Floats
from wlra.model.proof import Spectral


def largest_multiples(W: Floats, pattern: Floats) -> Floats:
    """For each column of W, a scale with scale * pattern <= that column. The pattern is nonnegative and not 0."""
    used = pattern > 0
    return np.asarray(np.maximum((Ball.of(W[used]) / pattern[used, None]).lower().min(0), 0.0))


def check(instance: Instance, step: Spectral, checker: Checker) -> float:
    m, n = instance.shape
    row_scale = positives(step.row_scale, "row_scale", m)
    U, V = floats(step.U, "U", m, instance.rank), floats(step.V, "V", instance.rank, n)
    residual = instance.A - U @ V if step.residual is None else floats(step.residual, "residual", m, n)
    column_scale = largest_multiples(instance.W, row_scale)
    require(column_scale > 0, "every weight must be positive")

    root = Ball.of(row_scale[:, None]) * column_scale
    slope = (Ball.of(instance.W).squared() - root.squared()) * residual
    offset = slope / root
    constant = (offset.squared() + slope * residual).sum().sum()
    return float((tail_energy(root * instance.A + offset, instance.rank) - constant).lower())
