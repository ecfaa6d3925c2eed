"""Boxes in charts, and the minorant on a box as a quadratic in z = (1, x, w)."""

from itertools import combinations, product
from typing import NamedTuple

from flint import arb, arb_mat

from wlra_referee.fields import Fields
from wlra_referee.linalg import ONE, ZERO, Vector, identity, norm1, symmetric_part
from wlra_referee.subspaces import regions
from wlra_referee.subspaces.minorant import Charge, minorant
from wlra_referee.subspaces.ratios import Ratios

Lines = tuple[int, ...]


class Box(NamedTuple):
    """U is the identity on the pivots and Z on the other rows, with low <= Z <= high. Each costs at least `floor`."""

    pivots: Lines
    others: Lines
    low: Vector
    high: Vector
    floor: arb


class Quadratic(NamedTuple):
    """On the box, (f - level) s >= z'Cz for some s >= least_scale, and f >= floor."""

    C: arb_mat
    least_scale: arb
    floor: arb


class _Minor(NamedTuple):
    affine: Vector
    """The coefficients of (1, x)."""
    remainder: arb


def _minors_of_Z(box: Box, centre: Vector, half: Vector) -> dict[tuple[Lines, Lines], _Minor]:
    """By order, then rows, then columns. So the one at place t, past the entries, has its w at place t of z."""
    k, free = len(box.pivots), len(box.others)
    minors: dict[tuple[Lines, Lines], _Minor] = {((), ()): _Minor([ONE] + [ZERO] * len(centre), ZERO)}
    for order in range(1, min(k, free) + 1):
        for rows, columns in product(combinations(range(free), order), combinations(range(k), order)):
            affine, remainder = [ZERO] * (1 + len(centre)), ZERO
            for t, row in enumerate(rows):
                at, sign = row * k + columns[0], (-1) ** t
                cofactor, rho = minors[rows[:t] + rows[t + 1 :], columns[1:]]
                affine = [old + sign * centre[at] * new for old, new in zip(affine, cofactor, strict=True)]
                affine[1 + at] += sign * half[at] * cofactor[0]
                remainder += half[at] * norm1(cofactor[1:]) + (abs(centre[at]) + half[at]) * rho
            minors[rows, columns] = _Minor(affine, remainder)
    return minors


def minorant_quadratic(
    ratios: Ratios, charges: list[Charge], box: Box, centre: Vector, half: Vector, move: Fields
) -> Quadratic:
    k, size, minors = len(box.pivots), ratios.size, _minors_of_Z(box, centre, half)
    J_rows = {}
    for place, ((rows, columns), minor) in enumerate(minors.items()):
        # With these rows of U put in the places of these pivots, the determinant is that of Z's minor.
        chosen = list(box.pivots)
        for row, at in zip(rows, columns, strict=True):
            chosen[at] = box.others[row]
        sign = (-1) ** sum(a > b for a, b in combinations(chosen, 2))
        line = minor.affine + [ZERO] * (size - len(minor.affine))
        line[place] += minor.remainder
        J_rows[tuple(sorted(chosen))] = [sign * entry for entry in line]
    J = arb_mat([J_rows[rows] for rows in sorted(J_rows)])

    region = regions.box(ratios, J)
    Q = minorant(region, move.record("minorant"), charges)
    C = J.transpose() * (Q - identity(size) * move.numbers("level")) * J
    pairs = [(place, key) for place, key in enumerate(minors) if len(key[0]) == 2]
    for (place, key), multiple in zip(pairs, move.numbers("relations", len(pairs)), strict=True):
        (a, b), (i, j) = key
        for sign, first, second in ((1, a * k + i, b * k + j), (-1, b * k + i, a * k + j)):
            C[1 + first, 1 + second] += sign * multiple * half[first] * half[second]
        C[0, place] -= multiple * minors[key].remainder
    return Quadratic(symmetric_part(C), region.shortest * region.shortest, ZERO)
