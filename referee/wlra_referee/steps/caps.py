"""Ever smaller caps around one subspace. Outside the present cap, every subspace costs at least the level."""

from flint import arb

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ONE, ZERO, diagonal, is_positive_definite, largest, root, smallest
from wlra_referee.subspaces.minorant import minorant
from wlra_referee.subspaces.ratios import Ratios
from wlra_referee.subspaces.regions import cap


def bound(instance: Instance, step: Fields) -> arb:
    scaled = instance.with_rows_scaled(step.numbers("row_scale", instance.shape[0], each="positive"))
    ratios, level = Ratios(scaled, step.record("ratios")), step.numbers("level", each="positive")
    sine, floor = ONE, ZERO
    for index, line in enumerate(step.records("lines")):
        with within(f"line {index}"):
            a, b = line.numbers("offset"), line.numbers("slope")
            Q = minorant(cap(ratios, sine), line.record("minorant"), [])
            require(is_positive_definite(Q - diagonal([a] + [a + b] * (ratios.size - 1))), "it is above the minorant")
        floor = largest(floor, smallest(a, a + b * sine * sine))
        if b > 0:
            sine = smallest(sine, root((level - a) / b))
    return smallest(level, floor)
