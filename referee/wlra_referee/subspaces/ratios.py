"""Each column's cost as a ratio p'Np / p'Gp, where p holds the minors of U in a chosen basis."""

from itertools import combinations, product
from math import comb, prod
from typing import NamedTuple

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require
from wlra_referee.instance import Instance
from wlra_referee.linalg import ONE, Vector, diagonal, distortion, squared_length

MAX_MINORS = 5000


def row_sets(instance: Instance) -> list[tuple[int, ...]]:
    """The sets of k rows, which number both the minors and the charts."""
    m, k = instance.shape[0], instance.rank
    require(k < m <= MAX_MINORS and comb(m, k) <= MAX_MINORS, "there are too few rows, or too many sets of them")
    return list(combinations(range(m), k))


class Column(NamedTuple):
    N: arb_mat
    g: Vector
    alpha: arb


class Ratios:
    def __init__(self, instance: Instance, fields: Fields) -> None:
        (m, n), k, sets = instance.shape, instance.rank, row_sets(instance)
        T = fields.numbers("basis", m, m)
        self.size = len(sets)
        self.B = arb_mat([[arb_mat([[T[i][j] for j in J] for i in rows]).det() for J in sets] for rows in sets])
        self.Bt = self.B.transpose()
        self.delta = distortion(self.B)
        require(2 * self.delta < 1, "the basis is far from orthogonal")

        by_column = instance.transposed().with_rows_scaled(fields.numbers("column_scale", n, each="positive"))
        position = {rows: at for at, rows in enumerate(sets)}
        self.columns = []
        for a, w in zip(by_column.A, by_column.W, strict=True):
            N = arb_mat(self.size, self.size)
            for J in combinations(range(m), k + 1):
                volume = prod((w[i] for i in J), start=ONE)
                row_of_L = [(position[J[:t] + J[t + 1 :]], (-1) ** t * volume * a[i]) for t, i in enumerate(J)]
                for (first, x), (second, y) in product(row_of_L, repeat=2):
                    N[first, second] += x * y
            g = [prod((w[i] * w[i] for i in rows), start=ONE) for rows in sets]
            alpha = squared_length([w[i] * a[i] for i in range(m)])
            self.columns.append(Column(self.Bt * N * self.B, g, alpha))

    def G(self, g: Vector) -> arb_mat:
        return self.Bt * diagonal(g) * self.B
