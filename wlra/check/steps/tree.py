"""The ledger of a branch and bound over subspaces. A search and a later verification go through the same steps."""

from collections.abc import Callable
from math import comb
from typing import Any, NamedTuple, Protocol

import numpy as np

from wlra.check.checker import Checker, Crew
from wlra.check.instance import Instance, floats, integers, require, selection
from wlra.check.subspaces.aligned import AlignedBounder
from wlra.check.subspaces.boxes import Bounder, Boxes, Quadratics, Reach, confine
from wlra.check.subspaces.dual import DualBounder, dual_fits
from wlra.check.subspaces.minorant import Charges
from wlra.errors import InvalidCertificate
from wlra.model.arrays import Floats, Indices, Mask
from wlra.model.proof import GRID, KEEP, PRUNE, Charge, Moves, Proof, Tree, Wave

MAX_CHARTS = 5000
_UNJUSTIFIED = "a box is pruned, shrunk or bounded by more than can be shown"


def make_bounder(instance: Instance, row_scale: Floats, basis: Floats | None) -> Bounder:
    m = instance.shape[0]
    require(instance.rank < m <= MAX_CHARTS and comb(m, instance.rank) <= MAX_CHARTS, "there are too many charts")
    if basis is None:
        require(dual_fits(*instance.shape, instance.rank), "the instance is too large for the dual bounds")
        return DualBounder(instance, row_scale)
    return AlignedBounder(instance, row_scale, basis)


class Adviser(Protocol):
    """Proposes the moves for one batch of boxes. Nothing it says is trusted."""

    def multipliers(self, quadratics: Quadratics) -> Floats: ...

    def moves(self, boxes: Boxes, quadratics: Quadratics, reach: Reach) -> Moves: ...


class Advance(NamedTuple):
    """Checked moves, and the boxes that they leave open: first those kept or lower halves, then the upper halves."""

    moves: Moves
    lower: Boxes
    upper: Boxes


def kept_ranges(boxes: Boxes, keep: Any) -> tuple[Floats, Floats]:
    """Cut keep[:, 0] and keep[:, 1] parts of the grid from the low and high ends."""
    part = (boxes.high - boxes.low) / GRID
    return boxes.low + part * keep[:, 0], boxes.high - part * keep[:, 1]


def advance(bounder: Bounder, boxes: Boxes, level: float, margin: float, charges: Charges, adviser: Adviser) -> Advance:
    """Check one batch of new moves. The margin >= 0 above the level leaves room for another machine's rounding."""
    require(level > 0 and margin >= 0, "the level must be positive")
    quadratics = bounder.quadratics(boxes, level, margin, charges)
    multipliers = _multipliers(adviser.multipliers(quadratics), bounder, boxes)
    reach = confine(boxes, quadratics, level + margin, multipliers * level)
    moves = adviser.moves(boxes, quadratics, reach)
    outcome = _apply(boxes, level, moves)
    require(_justified(boxes, level, moves, reach), _UNJUSTIFIED)
    return outcome


def _recheck(bounder: Bounder, boxes: Boxes, level: float, charges: Charges, moves: Moves) -> Mask:
    with np.errstate(all="ignore"):
        quadratics = bounder.quadratics(boxes, level, 0.0, charges)
        reach = confine(boxes, quadratics, level, _multipliers(moves.multipliers, bounder, boxes) * level)
        return _justified(boxes, level, moves, reach)


def _multipliers(stated: Floats, bounder: Bounder, boxes: Boxes) -> Floats:
    multipliers = floats(stated, "multipliers", len(boxes.charts), bounder.size - 1)
    require(multipliers >= 0, "a multiplier is negative")
    return multipliers


def _justified(boxes: Boxes, level: float, moves: Moves, reach: Reach) -> Mask:
    low, high = kept_ranges(boxes, moves.keep)
    keeps_reach = (moves.axis != PRUNE) & ((low <= reach.low) & (high >= reach.high)).all(1)
    floor_holds = moves.floor.astype(float) * level <= np.maximum(reach.floor, 0)
    return np.asarray((reach.low > reach.high).any(1) | (keeps_reach & floor_holds))


def _apply(boxes: Boxes, level: float, moves: Moves) -> Advance:
    """The boxes that the moves leave, whether or not they are justified."""
    count, dimension = boxes.low.shape
    axis = integers(moves.axis, "axis", PRUNE, dimension, count)
    low, high = kept_ranges(boxes, integers(moves.keep, "keep", 0, GRID + 1, count, 2, dimension))
    require((axis == PRUNE) | (low <= high).all(1), "a box is shrunk to nothing")
    floor = np.minimum(np.maximum(floats(moves.floor, "floor", count) * level, boxes.floor), level)
    lower = Boxes(boxes.charts, low, high, floor)
    split = np.flatnonzero(axis > KEEP)
    upper = lower.take(split)
    start, end = low[split, axis[split]], high[split, axis[split]]
    cut = np.clip(start + (end - start) * floats(moves.position, "position", count)[split], start, end)
    high[split, axis[split]] = upper.low[np.arange(len(split)), axis[split]] = cut
    return Advance(moves, lower.take(axis != PRUNE), upper)


class Ledger:
    """Every subspace lies in an open box, or costs at least `level`."""

    def __init__(self, instance: Instance, row_scale: Floats, basis: Floats | None) -> None:
        (m, n), k = instance.shape, instance.rank
        self.instance, self.row_scale, self.basis = instance, row_scale, basis
        self.bounder = make_bounder(instance, row_scale, basis)
        ones = np.ones((comb(m, k), (m - k) * k))
        self.open = Boxes(np.arange(len(ones)), -ones, ones, np.zeros(len(ones)))
        self.level = np.inf
        self.charges = Charges(np.zeros((0, n), dtype=bool), np.zeros(0))
        self._charge_steps: list[Charge] = []
        self._waves: list[Wave] = []
        self.moves_made = 0

    @property
    def bound(self) -> float:
        return float(self.open.floor.min(initial=self.level))

    def proof(self) -> Tree:
        return Tree(self.row_scale, self.basis, tuple(self._charge_steps), tuple(self._waves))

    def batches(self, count: int) -> list[slice]:
        return [slice(start, start + self.bounder.batch) for start in range(0, count, self.bounder.batch)]

    def add_charge(self, charge: Charge, grant: Callable[[Instance, Proof], float]) -> None:
        m, n = self.instance.shape
        columns = selection(charge.columns, "columns", n)
        bound = grant(self.instance.part(np.arange(m), columns), charge.proof)
        members = np.vstack([self.charges.members, np.isin(np.arange(n), columns)])
        self.charges = Charges(members, np.append(self.charges.bounds, bound))
        self._charge_steps.append(charge)

    def run_wave(self, chosen: Indices, level: float, work: Callable[[Boxes], list[Advance]]) -> None:
        """Replace the chosen boxes. `work` must return `advance` of each batch of them, in order, at this level."""
        chosen = selection(chosen, "boxes", len(self.open.charts))
        done = work(self.open.take(chosen))
        require(sum(len(batch.moves.axis) for batch in done) == len(chosen), "some boxes have no move")
        waiting = np.ones(len(self.open.charts), dtype=bool)
        waiting[chosen] = False
        self.open = Boxes.join([self.open.take(waiting), *(b.lower for b in done), *(b.upper for b in done)])
        self.level = min(self.level, level)
        self.moves_made += len(chosen)
        moves = Moves.join([batch.moves for batch in done])
        self._waves.append(Wave(level, chosen.astype(np.int32), len(self._charge_steps), moves))


def check(instance: Instance, step: Tree, checker: Checker) -> float:
    ledger = Ledger(instance, step.row_scale, step.basis)
    replay(ledger, step, checker.grant, checker.crew)
    if checker.keeps_ledgers:
        checker.replayed.append(ledger)
    return ledger.bound


def replay(ledger: Ledger, step: Tree, grant: Callable[[Instance, Proof], float], crew: Crew) -> None:
    """Check a stored tree on a fresh ledger. Short waves with one level are checked together, which is quicker."""
    unchecked: list[tuple[int, Boxes, Moves]] = []
    for index, wave in enumerate(step.waves):

        def defer(boxes: Boxes, index: int = index, wave: Wave = wave) -> list[Advance]:
            require(wave.level > 0, "the level must be positive")
            _multipliers(wave.moves.multipliers, ledger.bounder, boxes)
            unchecked.append((index, boxes, wave.moves))
            return [_apply(boxes, wave.level, wave.moves)]

        try:
            for charge in step.charges[len(ledger.charges.bounds) : wave.charges]:
                ledger.add_charge(charge, grant)
            ledger.run_wave(wave.boxes, wave.level, defer)
        except InvalidCertificate as error:
            raise InvalidCertificate(f"wave {index}: {error}") from None
        alike = [(later.level, later.charges) for later in step.waves[index + 1 : index + 2]] == [
            (wave.level, wave.charges)
        ]
        if not alike or sum(len(boxes.charts) for _, boxes, _ in unchecked) >= 64 * ledger.bounder.batch:
            _check_together(ledger, unchecked, wave.level, crew)
            unchecked.clear()


def _check_together(ledger: Ledger, waves: list[tuple[int, Boxes, Moves]], level: float, crew: Crew) -> None:
    boxes, moves = Boxes.join([boxes for _, boxes, _ in waves]), Moves.join([moves for _, _, moves in waves])
    jobs = [
        (boxes.take(batch), level, ledger.charges, moves.take(batch)) for batch in ledger.batches(len(boxes.charts))
    ]
    justified = np.concatenate(crew.run(ledger, _recheck, jobs))
    owners = np.concatenate([np.full(len(boxes.charts), index) for index, boxes, _ in waves])
    require(justified, f"wave {owners[justified.argmin()]}: {_UNJUSTIFIED}")
