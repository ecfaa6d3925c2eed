"""With squared weights of low rank, bound the gain on polytopes that cover the Gram matrices of U."""

from dataclasses import dataclass
from itertools import product
from operator import mul
from typing import Any

from flint import arb, arb_mat, fmpq

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ONE, Table, Vector, dot, identity, is_positive_definite, solve, total, transposed

MAX_DIMENSION = 10

Point = tuple[fmpq, ...]
"""The entries of X_0, X_1, ..., row by row."""
Polytope = dict[tuple[int, ...], Point]
"""Each vertex, under the numbers of its facets in decreasing order."""


@dataclass(frozen=True)
class _Gain:
    """The most that a U can gain is the sum over j of b_j' U G_j^-1 U' b_j, where G_j = U' diag(P q_j) U."""

    P: arb_mat
    Q: arb_mat
    B: arb_mat
    anchor: Table
    twist: arb

    def is_bounded_at(self, point: Vector, M: Vector, spread: Table, lean: arb) -> bool:
        """Whether the vertex's matrix is positive definite. Its block (a, b) couples columns a and b of U."""
        m, k, terms = len(self.anchor), len(self.anchor[0]), self.P.ncols()
        grams = [arb_mat(k, k, row) for row in (self.Q.transpose() * arb_mat(terms, k * k, point)).tolist()]
        require(all(map(is_positive_definite, grams)), "a column's Gram matrix is not positive definite")
        inverses = [solve(gram, identity(k)) for gram in grams]
        by_rows = self.P * arb_mat(terms, k * k, M)
        F, S = arb_mat(self.anchor), arb_mat(spread)
        f = [arb_mat(m, 1, line) for line in transposed(self.anchor)]
        own = S * S.transpose() + F * F.transpose() * ((2 * k - 1) * lean + self.twist)

        def block(a: int, b: int) -> Table:
            factors = [inverse[a, b] for inverse in inverses]
            scaled = arb_mat([[x * y for x, y in zip(row, factors, strict=True)] for row in self.B.tolist()])
            turned = f[a] * f[b].transpose() * lean + f[b] * f[a].transpose() * self.twist
            matrix = own * int(a == b) - turned - scaled * self.B.transpose()
            for i in range(m):
                matrix[i, i] += by_rows[i, a * k + b]
            rows: Table = matrix.tolist()
            return rows

        blocks = [[block(a, b) for b in range(k)] for a in range(k)]
        return is_positive_definite(
            arb_mat([[x for part in line for x in part[i]] for line in blocks for i in range(m)])
        )


def bound(instance: Instance, step: Fields) -> arb:
    (m, n), k = instance.shape, instance.rank
    P = arb_mat([[ONE, *row] for row in step.numbers("P", m, None, each="from 0 to 1")])
    terms = P.ncols()
    require(k < m and 0 < (terms - 1) * k * (k + 1) // 2 <= MAX_DIMENSION, "its size is out of range")
    Q, anchor = arb_mat(step.numbers("Q", terms, n)), step.numbers("anchor", m, k)
    require(is_positive_definite(identity(k) - arb_mat(anchor).transpose() * arb_mat(anchor)), "the anchor is too long")
    constant, B = _lowered(instance, step, P * Q)
    gain = _Gain(P, Q, B, anchor, step.numbers("twist"))

    cells = _cells(step, P, k)
    vertices = list(dict.fromkeys(point for cell in cells for point in cell))
    count = len(vertices)
    scales, leans = step.numbers("scales", count, each="positive"), step.numbers("leans", count, each="at least 0")
    multipliers, spreads = _symmetric(step, "multipliers", count, terms, k), step.numbers("spreads", count, m, None)
    points, prices = {}, {}
    for vertex, scale, M, spread, lean in zip(vertices, scales, multipliers, spreads, leans, strict=True):
        points[vertex] = [scale * arb(entry) for entry in vertex]
        prices[vertex] = [M[0] + total(map(dot, spread, spread)) + k * (k - 1) * lean, *M[1:]]

    claim = step.numbers("bound")
    for index, (cell, record) in enumerate(zip(cells, step.records("squares", len(cells)), strict=True)):
        if cell:
            with within(f"cell {index}"):
                Z = arb_mat(record.numbers("factor", len(cell), None))
                values = arb_mat([prices[v] for v in cell]) * arb_mat([points[v] for v in cell]).transpose()
                pairs = (values + values.transpose()) / 2 + Z * Z.transpose()
                require(all(entry <= constant - claim for entry in pairs.entries()), "the bound cannot be shown")
    for index, (vertex, M, spread, lean) in enumerate(zip(vertices, multipliers, spreads, leans, strict=True)):
        with within(f"vertex {index}"):
            require(gain.is_bounded_at(points[vertex], M, spread, lean), "its multipliers are too small")
    return claim


def _lowered(instance: Instance, step: Fields, lowered: arb_mat) -> tuple[arb, arb_mat]:
    """The constant and B."""
    (m, n), k = instance.shape, instance.rank
    scales = step.numbers("row_scale", m, each="positive")
    tangent = arb_mat(step.numbers("U", m, k)) * arb_mat(step.numbers("V", k, n))
    constant, B = arb(0), arb_mat(m, n)
    for i, j in product(range(m), range(n)):
        a, squared, x = instance.A[i][j], instance.W[i][j] * instance.W[i][j], tangent[i, j]
        rest = squared - scales[i] * scales[i] * lowered[i, j]
        require(rest >= 0, "its weights exceed W")
        constant += squared * a * a - rest * x * x
        B[i, j] = (squared * a - rest * x) / scales[i]
    return constant, B


def _symmetric(step: Fields, name: str, count: int, terms: int, k: int) -> Table:
    """For each of `count`, the entries of its list of matrices."""
    lists = step.numbers(name, count, terms, k, k)
    require(all(matrix == transposed(matrix) for each in lists for matrix in each), f"{name} must be symmetric")
    return [[entry for matrix in each for row in matrix for entry in row] for each in lists]


def _box(terms: int, k: int) -> Polytope:
    free = [(c, a, b) for c in range(1, terms) for a in range(k) for b in range(a + 1)]
    box = {}
    for ends in product((0, 1), repeat=len(free)):
        entries = {place: end - fmpq(int(place[1] != place[2]), 2) for place, end in zip(free, ends, strict=True)}
        places = product(range(terms), range(k), range(k))
        point = tuple(entries[c, max(a, b), min(a, b)] if c else fmpq(int(a == b)) for c, a, b in places)
        box[tuple(2 * index + end for index, end in enumerate(ends))[::-1]] = point
    return box


def _halves(cell: Polytope, normal: list[fmpq], facet: int) -> tuple[Polytope, Polytope]:
    heights = {facets: sum(map(mul, normal, point), fmpq(0)) for facets, point in cell.items()}
    require(all(height != 0 for height in heights.values()), "it meets a vertex")
    above = {facets: point for facets, point in cell.items() if heights[facets] > 0}
    below = {facets: point for facets, point in cell.items() if heights[facets] < 0}
    # An edge lies on all but one of the facets of each of its two ends.
    upper_ends = {facets[:at] + facets[at + 1 :]: facets for facets in above for at in range(len(facets))}
    for low in list(below):
        for edge in (low[:at] + low[at + 1 :] for at in range(len(low))):
            if high := upper_ends.get(edge):
                share = heights[high] / (heights[high] - heights[low])
                crossing = tuple(x + share * (y - x) for x, y in zip(cell[high], cell[low], strict=True))
                above[facet, *edge] = below[facet, *edge] = crossing
    return above, below


def _exact(number: Any) -> fmpq:
    mantissa, exponent = number.man_exp()
    return mantissa * fmpq(2) ** int(exponent)


def _cells(step: Fields, P: arb_mat, k: int) -> list[list[Point]]:
    """The vertices of each final cell, in order."""
    terms, cuts = P.ncols(), step.integers("cuts", 0, 2**31, None, 2)
    cells, normals = [_box(terms, k)], _symmetric(step, "normals", len(cuts), terms, k)
    for number, ((at, keeps_both), normal) in enumerate(zip(cuts, normals, strict=True)):
        with within(f"cut {number}"):
            require(at < len(cells) and keeps_both <= 1, "it is out of range")
            cells[at], below = _halves(cells[at], list(map(_exact, normal)), 2 * MAX_DIMENSION + number)
            if keeps_both:
                cells.append(below)
            else:
                rows = (P * arb_mat(terms, k * k, normal)).tolist()
                require(all(is_positive_definite(arb_mat(k, k, row)) for row in rows), "its far side may not be empty")
    return [[cell[facets] for facets in sorted(cell)] for cell in cells]
