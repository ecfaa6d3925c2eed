"""Bounds on submatrices that share no observed cell add up."""

from flint import arb

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO


def bound(instance: Instance, step: Fields) -> arb:
    (m, n), result = instance.shape, ZERO
    used: set[tuple[int, int]] = set()
    for index, part in enumerate(step.records("parts")):
        with within(f"part {index}"):
            rows, columns = part.selection("rows", m), part.selection("columns", n)
            cells = {(i, j) for i in rows for j in columns if not instance.W[i][j].is_zero()}
            require(used.isdisjoint(cells), "it overlaps an earlier one")
            used |= cells
            result += instance.part(rows, columns).bound(part.record("proof"))
    return result
