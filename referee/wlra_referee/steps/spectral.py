"""The spectral bound is that of a single block."""

from flint import arb

from wlra_referee.fields import Fields
from wlra_referee.instance import Instance
from wlra_referee.steps.blocks import bound_by_blocks


def bound(instance: Instance, step: Fields) -> arb:
    return bound_by_blocks(instance, [step])
