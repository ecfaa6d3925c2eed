"""The largest of several bounds."""

from flint import arb

from wlra_referee.fields import Fields
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO, largest


def bound(instance: Instance, step: Fields) -> arb:
    return largest(ZERO, *map(instance.bound, step.records("proofs")))
