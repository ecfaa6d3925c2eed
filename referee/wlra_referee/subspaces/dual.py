"""Dual bounds on a box, as a quadratic in z = (1, x): a column costs at least 2 y'a - sum y^2 / w^2 if U'y = 0."""

from itertools import permutations, product

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ONE, ZERO, Vector, column, diagonal, dot, largest, smallest, symmetric_part, total
from wlra_referee.subspaces.boxes import Box, Quadratic


def dual_quadratic(by_column: Instance, box: Box, centre: Vector, half: Vector, move: Fields) -> Quadratic:
    """`by_column` is the transposed instance."""
    (n, m), k, size = by_column.shape, by_column.rank, 1 + len(centre)
    shares, duals = move.numbers("share", n, each="from 0 to 1"), move.numbers("duals", n, m - k, size)
    separators = move.numbers("separators", n, 2, m) if k == 1 else None
    # The total is z'Cz less the sum of T[p size + q, r] z_p z_q z_r.
    C, T, floor = arb_mat(size, size), arb_mat(size * size, size), ZERO
    for j, (a, w) in enumerate(zip(by_column.A, by_column.W, strict=True)):
        with within(f"column {j}"):
            own = _own_floor(a, w, box, *separators[j]) if separators else ZERO
            floor += own
            C[0, 0] += (1 - shares[j]) * own
            if shares[j] > 0:
                quadratic, cubic = _column_terms(a, w, box, centre, half, duals[j])
                C, T = C + quadratic * shares[j], T + cubic * shares[j]
    C[0, 0] -= move.numbers("level")
    for p, q in product(range(1, size), repeat=2):
        C[p, q] -= T[p * size + q, 0]
        for r in range(1, size):
            C[p, p] -= abs(total(T[u * size + v, t] for u, v, t in permutations((p, q, r)))) / 6
    return Quadratic(symmetric_part(C), ONE, floor)


def _variances(y: Vector, w: Vector) -> Vector:
    require(all(b > 0 or a.is_zero() for a, b in zip(y, w, strict=True)), "a multiplier is not 0 on a missing cell")
    return [1 / (weight * weight) if weight > 0 else ZERO for weight in w]


def _column_terms(
    a: Vector, w: Vector, box: Box, centre: Vector, half: Vector, duals: list[Vector]
) -> tuple[arb_mat, arb_mat]:
    """One column's quadratic, with its quartic already bounded, and its 2 s gamma psi in the form of T."""
    k, free, size = len(box.pivots), len(box.others), 1 + len(centre)
    pivot_s = _variances([ONE] * k, [w[row] for row in box.pivots])
    other_s = _variances([total(map(abs, row)) for row in duals], [w[row] for row in box.others])
    M, mu = arb_mat(duals), arb_mat([[ZERO, *row[1:]] for row in duals])
    misfit = arb_mat([[a[row]] + [ZERO] * (size - 1) for row in box.others])  # a_others - Z a_pivots
    quadratic, cubic = -M.transpose() * diagonal(other_s) * M, arb_mat(size * size, size)
    for i, (pivot, s) in enumerate(zip(box.pivots, pivot_s, strict=True)):
        # Column i of Z is (fixed + moving) z.
        fixed, moving, h = arb_mat(free, size), arb_mat(free, size), half[i::k]
        for row in range(free):
            fixed[row, 0], moving[row, 1 + row * k + i] = centre[row * k + i], h[row]
        misfit -= (fixed + moving) * a[pivot]
        gamma = M.transpose() * column(centre[i::k]) + moving.transpose() * column([row[0] for row in duals])
        psi = moving.transpose() * mu
        quadratic -= (gamma * gamma.transpose() + mu.transpose() * diagonal(h) * mu * total(h)) * s
        cubic += column(psi.entries()) * gamma.transpose() * (2 * s)
    return quadratic + M.transpose() * misfit * 2, cubic


def _own_floor(a: Vector, w: Vector, box: Box, for_positive: Vector, for_negative: Vector) -> arb:
    """At rank 1: the least that the column costs on the box."""
    bounds = []
    for sign, y in ((1, for_positive), (-1, for_negative)):
        ends = zip(box.others, box.low, box.high, strict=True)
        most = y[box.pivots[0]] + total(y[row] * (high if y[row] > 0 else low) for row, low, high in ends)
        require(most <= 0, "a separator points into the box")
        bounds.append(2 * sign * dot(y, a) - dot(_variances(y, w), (entry * entry for entry in y)))
    return largest(smallest(*bounds), ZERO)
