"""A tree over u >= 0. Where no value is negative, |u| |v|' fits at least as well as u v'."""

from flint import arb

from wlra_referee.fields import Fields, require
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO
from wlra_referee.steps import tree


def bound(instance: Instance, step: Fields) -> arb:
    cells = (cell for row in zip(instance.A, instance.W, strict=True) for cell in zip(*row, strict=True))
    is_unsigned = instance.rank == 1 and all(a >= 0 or w == 0 for a, w in cells)
    require(is_unsigned and not step.has("ratios"), "negative entries of u may matter here")
    return tree.bound(instance, step, ZERO)
