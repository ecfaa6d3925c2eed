"""The spectral bound: rank-one weights under W are solved by an SVD, and the rest is replaced by a tangent."""

from typing import Any

import numpy as np

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.linalg import tail_energy
from wlra.check.checker import Checker
from wlra.check.custody import guessed
from wlra.check.instance import Instance, floats, positives, require
from wlra.check.steps.blocks import export_block
from wlra.model.arrays import Floats
from wlra.model.proof import Block, Spectral


def largest_multiples(W: Floats, pattern: Floats) -> Floats:
    """For each column of W, a scale with scale * pattern <= that column. The pattern is nonnegative and not 0."""
    used = pattern > 0
    return np.asarray(np.maximum((Ball.of(W[used]) / pattern[used, None]).lower().min(0), 0.0))


def _tangent(instance: Instance, step: Spectral) -> tuple[Floats, Floats, Ball, Ball]:
    """The columns' scales, the residual E0, the rank-one weights R, and the slope (W^2 - R^2) E0."""
    m, n = instance.shape
    row_scale = positives(step.row_scale, "row_scale", m)
    U, V = floats(step.U, "U", m, instance.rank), floats(step.V, "V", instance.rank, n)
    residual = instance.A - U @ V if step.residual is None else floats(step.residual, "residual", m, n)
    column_scale = largest_multiples(instance.W, row_scale)
    require(column_scale > 0, "every weight must be positive")
    root = Ball.of(row_scale[:, None]) * column_scale
    return column_scale, residual, root, (Ball.of(instance.W).squared() - root.squared()) * residual


def check(instance: Instance, step: Spectral, checker: Checker) -> float:
    _, residual, root, slope = _tangent(instance, step)
    offset = slope / root
    constant = (offset.squared() + slope * residual).sum().sum()
    return float((tail_energy(root * instance.A + offset, instance.rank) - constant).lower())


def export(instance: Instance, step: Spectral, checker: Checker) -> dict[str, Any]:
    column_scale, _, root, slope = _tangent(instance, step)
    rows, columns = map(np.arange, instance.shape)
    shift = guessed((slope / root).mid, instance.shape)
    return export_block(instance, Block(rows, columns, step.row_scale, column_scale, shift))
