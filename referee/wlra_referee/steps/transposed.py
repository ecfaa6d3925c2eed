"""Transposing changes neither rank nor cost."""

from flint import arb

from wlra_referee.fields import Fields
from wlra_referee.instance import Instance


def bound(instance: Instance, step: Fields) -> arb:
    return instance.transposed().bound(step.record("proof"))
