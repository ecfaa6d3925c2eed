"""Tunes the shifts and weights of overlapping blocks. docs/blocks.md derives the steps."""

from collections import defaultdict

import numpy as np

from wlra.check.instance import Instance
from wlra.model.arrays import Floats, Indices
from wlra.model.proof import Block

# ADMM's penalty and over-relaxation.
_PENALTY, _RELAXATION = 7.0, 1.6
_MOMENTUM = 0.7
# The power of the cells' loads in the soft maximum that prices them.
_SHARPNESS = 24
# The share of each squared weight that no block gets, since the checker divides by what is left.
_SPARE = 1e-6
# A line that takes less than this of every one of its cells is dropped from its block.
_IDLE_SHARE = 1e-3
_TINY = 1e-280


class _Stack:
    """Blocks padded with weightless lines to one shape, each with its short side down."""

    def __init__(self, blocks: list[Block], shape: tuple[int, int], numbers: Indices, nowhere: int) -> None:
        self.blocks, count = blocks, len(blocks)
        self.cells, self.shift = np.full((count, *shape), nowhere), np.zeros((count, *shape))
        self.down, self.across = np.zeros((count, shape[0], 1)), np.zeros((count, 1, shape[1]))
        for at, block in enumerate(blocks):
            cells, upright = numbers[np.ix_(block.rows, block.columns)], _upright(block)
            p, q = len(upright.rows), len(upright.columns)
            self.cells[at, :p, :q] = cells if upright is block else cells.T
            self.down[at, :p, 0], self.across[at, 0, :q] = upright.row_scale, upright.column_scale
            self.shift[at, :p, :q] = 0.0 if upright.shift is None else upright.shift
        self.root = self.down * self.across
        # The bound's derivatives by the log of each line's squared scale, and the recent moves of those logs.
        self.gains = [np.zeros(self.down.shape), np.zeros(self.across.shape)]
        self.drifts = [np.zeros(self.down.shape), np.zeros(self.across.shape)]

    def relax(self, M: Floats, rank: int) -> Floats:
        """The proximal point of the convex envelope of |Y|^2 on matrices of this rank."""
        energy, basis = np.linalg.eigh(M @ M.swapaxes(1, 2))
        energy = np.maximum(energy, 1e-20 * energy[:, -1:] + _TINY)
        chance = inclusion_chances(np.sqrt(energy), rank, _PENALTY)
        active = int((chance > 0).sum(1).max())
        chance, energy, basis = chance[:, None, -active:], energy[:, None, -active:], basis[:, :, -active:]
        rotated, kept = basis.swapaxes(1, 2) @ M, chance / (1 + _PENALTY * chance)
        variance = kept * (1 - chance) / (1 + _PENALTY * chance)
        self.gains = [(basis * basis * variance * energy).sum(2, keepdims=True), variance @ (rotated * rotated)]
        return np.asarray((basis * kept) @ rotated)


class Consensus:
    """Every state between two calls of `agree` proves a bound; the calls only raise it."""

    def __init__(self, instance: Instance, blocks: list[Block], estimate: Floats) -> None:
        """`estimate` holds a fit of the observed cells, in row order."""
        observed = instance.W > 0
        # One more cell receives the padding.
        self._values, self._room = np.append(instance.A[observed], 0.0), np.append(instance.W[observed] ** 2, 1.0)
        self._estimate, self._rank = np.append(estimate, 0.0), instance.rank
        numbers = observed.cumsum().reshape(observed.shape) - 1
        shapes = defaultdict(list)
        for block in blocks:
            short, long = sorted((len(block.rows), len(block.columns)))
            shapes[_padded(short), _padded(long)].append(block)
        self._stacks = [_Stack(alike, shape, numbers, len(estimate)) for shape, alike in shapes.items()]
        self._used = self._handed_out()
        self._fill()

    @property
    def estimate(self) -> Floats:
        """The relaxation's fit of the observed cells, which need not have low rank."""
        return self._estimate[:-1]

    def agree(self) -> None:
        """One step of ADMM on the shifts."""
        aim, pull = self._values + _PENALTY * self._estimate, np.zeros(len(self._values))
        for stack in self._stacks:
            fitted = stack.relax(stack.root * aim[stack.cells] + stack.shift, self._rank)
            fitted *= _RELAXATION
            fitted += stack.root * ((1 - _RELAXATION) * self._estimate[stack.cells])
            stack.shift -= _PENALTY * fitted
            _scatter(pull, stack, stack.root * stack.shift)
        spare = self._room - self._used
        self._estimate = (spare * self._values - pull) / (spare + _PENALTY * self._used)
        for stack in self._stacks:
            stack.shift += stack.root * (_PENALTY * self._estimate[stack.cells])

    def reweigh(self, step: float) -> None:
        """Scale up each line that gains more than its full cells cost the other blocks, and scale down the rest."""
        tightness = np.maximum(self._used / self._room, 0.01) ** _SHARPNESS
        price = np.zeros(len(tightness))
        for stack in self._stacks:
            tight = tightness[stack.cells]
            by_rows, by_columns = (gain / tight.sum(2 - side, keepdims=True) for side, gain in enumerate(stack.gains))
            _scatter(price, stack, tight * (by_rows + by_columns))
        price[:-1] /= 2 * self._used[:-1] + _TINY
        for stack in self._stacks:
            paid = price[stack.cells] * stack.root * stack.root
            for side, scale in enumerate((stack.down, stack.across)):
                gain, cost, drift = stack.gains[side], paid.sum(2 - side, keepdims=True), stack.drifts[side]
                drift += (1 - _MOMENTUM) * ((gain - cost) / (gain + cost + _TINY) - drift)
                scale *= np.exp(step * drift)
        self._used = self._handed_out()
        self._fill()

    def blocks(self) -> list[Block]:
        """Raises LinAlgError if the numbers have left the range that a proof can hold."""
        if not all((np.abs(stack.shift) < 1e38).all() for stack in self._stacks):
            raise np.linalg.LinAlgError("the shifts overflowed")
        return [self._unpacked(stack, at) for stack in self._stacks for at in range(len(stack.blocks))]

    def _unpacked(self, stack: _Stack, at: int) -> Block:
        block = stack.blocks[at]
        upright = _upright(block)
        p, q = len(upright.rows), len(upright.columns)
        # Single precision halves the certificate, and costs the bound nothing that shows.
        shift = stack.shift[at, :p, :q].astype(np.float32)
        tuned = Block(upright.rows, upright.columns, stack.down[at, :p, 0], stack.across[at, 0, :q], shift)
        return tuned if upright is block else _transposed(tuned)

    def _handed_out(self) -> Floats:
        used = np.zeros(len(self._room))
        for stack in self._stacks:
            np.multiply(stack.down, stack.across, out=stack.root)
            _scatter(used, stack, stack.root * stack.root)
        return used

    def _fill(self) -> None:
        """Rescale the lines so that no cell is overfull: each block's share of a cell falls by at least its load."""
        loads = self._used / self._room / (1 - _SPARE) + 1e-30
        for stack in self._stacks:
            load = loads[stack.cells]
            half = np.sqrt(load.max(2, keepdims=True))
            stack.down /= np.sqrt(half)
            stack.across /= np.sqrt((load / half).max(1, keepdims=True))
        self._used = self._handed_out()


def inclusion_chances(singular: Floats, rank: int, penalty: float) -> Floats:
    """clip((t s - 1) / penalty, 0, 1) for each row of ascending s > 0, with the t that makes it sum to `rank`."""
    knots = np.sort(np.concatenate([1 / singular, (1 + penalty) / singular[:, -rank:]], axis=1))
    sums = np.clip((knots[:, :, None] * singular[:, None, :] - 1) / penalty, 0, 1).sum(2)
    after = np.clip((sums < rank - 1e-9).sum(1, keepdims=True), 1, knots.shape[1] - 1)
    (start, low), (end, high) = (
        [np.take_along_axis(table, at, 1) for table in (knots, sums)] for at in (after - 1, after)
    )
    factor = start + (rank - low) / np.maximum(high - low, 1e-12) * (end - start)
    # Rounding noise in a chance of 0 or 1 would pass for a reason to move the weights.
    return np.asarray(np.clip((factor * singular - 1) / penalty, 0, 1).round(10))


def without_idle_lines(block: Block, instance: Instance) -> Block | None:
    share = np.square(np.outer(block.row_scale, block.column_scale) / instance.W[np.ix_(block.rows, block.columns)])
    rows, columns = share.max(1) > _IDLE_SHARE, share.max(0) > _IDLE_SHARE
    if min(rows.sum(), columns.sum()) <= instance.rank:
        return None
    shift = None if block.shift is None else block.shift[np.ix_(rows, columns)]
    return Block(block.rows[rows], block.columns[columns], block.row_scale[rows], block.column_scale[columns], shift)


def _scatter(totals: Floats, stack: _Stack, amounts: Floats) -> None:
    np.add.at(totals, stack.cells.ravel(), amounts.ravel())


def _padded(size: int) -> int:
    """Round up to three binary digits, so that few stacks hold all the blocks."""
    unit = 1 << max(size.bit_length() - 3, 0)
    return -(-size // unit) * unit


def _transposed(block: Block) -> Block:
    shift = None if block.shift is None else block.shift.T
    return Block(block.columns, block.rows, block.column_scale, block.row_scale, shift)


def _upright(block: Block) -> Block:
    return block if len(block.rows) <= len(block.columns) else _transposed(block)
