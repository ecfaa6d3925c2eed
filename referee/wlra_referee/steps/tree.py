"""Branch and bound. Every subspace lies in an open box, or costs at least the level of some move."""

from collections.abc import Callable
from functools import partial
from itertools import count

from flint import arb

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import (
    ONE,
    ZERO,
    Vector,
    diagonal,
    dot,
    identity,
    is_positive_definite,
    largest,
    root,
    smallest,
    solve,
    split,
    total,
)
from wlra_referee.subspaces.boxes import Box, Quadratic, minorant_quadratic
from wlra_referee.subspaces.dual import dual_quadratic
from wlra_referee.subspaces.minorant import Charge
from wlra_referee.subspaces.ratios import Ratios, row_sets

Underestimate = Callable[[Box, Vector, Vector, Fields], Quadratic]


def bound(instance: Instance, step: Fields, lowest: arb = -ONE) -> arb:
    boxes, underestimate, levels = Boxes(instance, lowest), underestimate_of(instance, step), []
    for index, move in enumerate(step.records("moves")):
        with within(f"move {index}"):
            levels.append(boxes.make(move, underestimate))
    return smallest(*levels, *(box.floor for box in boxes.open.values()))


class Boxes:
    """The open boxes by number. At first they cover every Z whose entries lie from `lowest` to 1."""

    def __init__(self, instance: Instance, lowest: arb = -ONE) -> None:
        m, k = instance.shape[0], instance.rank
        self.open, charts = {}, row_sets(instance)
        ones = [ONE] * (k * (m - k))
        for number, pivots in enumerate(charts):
            others = tuple(i for i in range(m) if i not in pivots)
            self.open[number] = Box(pivots, others, [lowest] * len(ones), ones, ZERO)
        self._unused_numbers = count(len(self.open))

    def make(self, move: Fields, underestimate: Underestimate, floor: arb | None = None) -> arb:
        """Check the move, and return its level. A `floor` replaces the one that earlier moves gave the box."""
        number, level = move.integers("box", 0, 2**63), move.numbers("level", each="positive")
        require(number in self.open, "its box is not open")
        box = self.open.pop(number)
        box = box if floor is None else box._replace(floor=floor)
        doubtful = _doubtful_part(box, level, move, underestimate)
        if not move.has("keep"):
            require(doubtful is None, "it closes a box that may hold a cheaper point")
            return level
        self.open[number] = _kept(box, doubtful, level, move.record("keep"))
        if move.has("cut"):
            self.open[number], self.open[next(self._unused_numbers)] = _sides(self.open[number], move.record("cut"))
        return level


def underestimate_of(instance: Instance, step: Fields) -> Underestimate:
    m, n = instance.shape
    scaled, charges = instance.with_rows_scaled(step.numbers("row_scale", m, each="positive")), []
    for index, charge in enumerate(step.records("charges")):
        with within(f"charge {index}"):
            columns = charge.selection("columns", n)
            charges.append(Charge(set(columns), instance.part(list(range(m)), columns).bound(charge.record("proof"))))
    if step.has("ratios"):
        return partial(minorant_quadratic, Ratios(scaled, step.record("ratios")), charges)
    return partial(dual_quadratic, scaled.transposed())


def _doubtful_part(box: Box, level: arb, move: Fields, underestimate: Underestimate) -> Box | None:
    """Ranges that hold each point of the box that costs under the level, with a floor for the whole box; or None."""
    centre = move.numbers("centre", len(box.low))
    half = [largest(high - z, z - low) for low, z, high in zip(box.low, centre, box.high, strict=True)]
    C, least_scale, floor = underestimate(box, centre, half, move)
    lambdas = move.numbers("convexity", C.nrows() - 1, each="at least 0")
    a, b, H = split(C + diagonal([-total(lambdas), *lambdas]), 1)
    low, high, floor = list(box.low), list(box.high), largest(floor, box.floor)
    if is_positive_definite(H):
        inverse = solve(H, identity(H.nrows()))
        lowest_at = (-inverse * b).entries()
        deficit = -a[0, 0] - dot(b.entries(), lowest_at)
        if deficit <= 0:
            return None
        floor = largest(floor, level - largest(deficit, ZERO) / least_scale)
        for i in range(len(centre)):
            sway = root(deficit * inverse[i, i])
            low[i] = largest(low[i], centre[i] + half[i] * (lowest_at[i] - sway))
            high[i] = smallest(high[i], centre[i] + half[i] * (lowest_at[i] + sway))
    if floor >= level or any(start > end for start, end in zip(low, high, strict=True)):
        return None
    return box._replace(low=low, high=high, floor=floor.lower())


def _kept(box: Box, doubtful: Box | None, level: arb, keep: Fields) -> Box:
    axes = range(len(box.low))
    low, high = keep.numbers("low", len(axes)), keep.numbers("high", len(axes))
    require(all(box.low[i] <= low[i] <= high[i] <= box.high[i] for i in axes), "what it keeps is no part of its box")
    if doubtful is not None:
        # An end that stays where it was needs no argument.
        holds = all(low[i] == box.low[i] or low[i] <= doubtful.low[i] for i in axes)
        holds &= all(high[i] == box.high[i] or high[i] >= doubtful.high[i] for i in axes)
        require(holds, "it discards a part of its box that may hold a cheaper point")
    return box._replace(low=low, high=high, floor=level if doubtful is None else doubtful.floor)


def _sides(box: Box, cut: Fields) -> tuple[Box, Box]:
    axis, at = cut.integers("axis", 0, len(box.low)), cut.numbers("at")
    require(box.low[axis] <= at <= box.high[axis], "it cuts outside its box")
    high, low = list(box.high), list(box.low)
    high[axis] = low[axis] = at
    return box._replace(high=high), box._replace(low=low)
