"""Bounds add over submatrices that share out each cell's squared weight."""

import numpy as np

from wlra.arrays import Floats, Indices
from wlra.check.enclosure import Arithmetic
from wlra.check.instance import Instance, positives, require, selection
from wlra.proof import Part

# Shares are multiples of this, at most 1. Then their products and squares, and sums up to 1, are exact doubles.
SHARE_STEP = 2.0**-12


def part_instance(instance: Instance, rows: Indices, columns: Indices, shares: Floats | None) -> Instance:
    """The submatrix, with its weights times `shares` and rounded down."""
    whole = instance.part(rows, columns)
    return whole if shares is None else Instance(whole.A, np.nextafter(whole.W * shares, 0.0), whole.rank)


def share_out(instance: Instance, parts: tuple[Part, ...]) -> list[tuple[Indices, Indices, Floats | None]]:
    """The rows, columns and shares of each part, if no observed cell is counted more than once in all."""
    m, n = instance.shape
    used = np.zeros((m, n))
    layout = []
    for index, part in enumerate(parts):
        rows, columns = selection(part.rows, "rows", m), selection(part.columns, "columns", n)
        shares = None
        if part.row_shares is not None or part.column_shares is not None:
            shares = np.outer(_shares(part.row_shares, len(rows)), _shares(part.column_shares, len(columns)))
        cells = np.ix_(rows, columns)
        used[cells] += 1.0 if shares is None else shares * shares
        require((used[cells] <= 1) | (instance.W[cells] == 0), f"part {index} overlaps an earlier one")
        layout.append((rows, columns, shares))
    return layout


def _shares(shares: Floats | None, size: int) -> Floats:
    numbers = np.ones(size) if shares is None else positives(shares, "shares", size)
    require((numbers <= 1) & (numbers % SHARE_STEP == 0), "shares must be multiples of 2^-12, at most 1")
    return numbers


def add_down(numbers: list[float], arithmetic: Arithmetic) -> float:
    return float(arithmetic.of(np.array([0.0, *numbers])).sum().lower())
