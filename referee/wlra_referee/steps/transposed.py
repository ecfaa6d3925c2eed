"""Transposing changes neither rank nor cost."""

from flint import arb

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO, largest


def bound(instance: Instance, step: Fields) -> arb:
    return instance.transposed().bound(step.record("proof"))
