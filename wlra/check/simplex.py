"""The class simplex, for rank 1 and few distinct rows of weights: branch on each class's share of |u|^2."""

import numpy as np

from wlra.arrays import Floats
from wlra.check.enclosure import Arithmetic
from wlra.check.instance import Instance, floats, integers, require
from wlra.check.linalg import frobenius_squared, is_positive_semidefinite
from wlra.proof import Simplex


def bisect(vertices: Floats, first: int, second: int) -> tuple[Floats, Floats]:
    """The two halves of a cell, whose rows are its vertices."""
    middle = (vertices[first] + vertices[second]) / 2
    require(np.ldexp(middle, 52) % 1 == 0, "a cell is too small to be split exactly")
    one, other = vertices.copy(), vertices.copy()
    one[first], other[second] = middle, middle
    return one, other


def simplex_bound(instance: Instance, step: Simplex, arithmetic: Arithmetic) -> float:
    lift, (m, n) = arithmetic.of, instance.shape
    require(instance.rank == 1 and (instance.W > 0).all(), "it needs rank 1 and positive weights")
    _, first_rows, classes = np.unique(integers(step.classes, "classes", 0, m, m), True, True)
    count = len(first_rows)
    require(instance.W[first_rows][classes] == instance.W, "rows of one class have different weights")

    cells = [np.eye(count)]
    for index, (cell, first, second) in enumerate(integers(step.splits, "splits", 0, 2**31, None, 3)):
        require(cell < len(cells) and max(first, second) < count, f"split {index} is out of range")
        cells[cell], other = bisect(cells[cell], first, second)
        cells.append(other)
    require(step.bounds.shape == (len(cells),), "some cells are not covered")
    bounds = floats(step.bounds, "bounds", len(cells))
    multipliers = floats(step.multipliers, "multipliers", len(cells), count)

    weighted = lift(instance.W) * instance.A
    b, g, total = weighted * instance.W, lift(instance.W[first_rows]).squared(), frobenius_squared(weighted)
    batch = max(1, 100_000 // (count * m * max(m, n)))
    for start in range(0, len(cells), batch):
        chunk = slice(start, start + batch)
        vertices, mu = lift(np.stack(cells[chunk])), multipliers[chunk]
        gain = (b / (vertices @ g)[:, :, None, :]) @ b.T
        ceiling = (total - bounds[chunk])[:, None, None] - vertices @ mu[:, :, None] + mu[:, None, classes]
        holds = is_positive_semidefinite(ceiling.as_diagonal(m) - gain).all(1)
        require(holds, f"cell {start + holds.argmin()}: its bound cannot be shown")
    return float(bounds.min())
