"""With few classes of rows, bound the cost on cells of the simplex of each class's share of U."""

from itertools import product

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import diagonal, dot, is_positive_definite, smallest, symmetric_part, total


def bound(instance: Instance, step: Fields) -> arb:
    (m, n), k, A, W = instance.shape, instance.rank, instance.A, instance.W
    require(k < m and all(w > 0 for row in W for w in row), "it needs more rows than the rank, and positive weights")
    classes = step.integers("classes", 0, m, m)
    count = max(classes) + 1
    require(len(set(classes)) == count, "the numbers of the classes have a gap")
    patterns = [W[classes.index(b)] for b in range(count)]
    require(all(W[i] == patterns[b] for i, b in enumerate(classes)), "rows of one class have different weights")
    g = arb_mat([[w * w for w in pattern] for pattern in patterns])
    weighted = arb_mat([[W[i][j] * W[i][j] * A[i][j] for j in range(n)] for i in range(m)])
    energy = total(map(dot, weighted.tolist(), A))

    def slack(cell: Fields, x: arb_mat) -> arb_mat:
        M = [symmetric_part(arb_mat(table)) for table in cell.numbers("multipliers", count, k, k)]
        F, slopes = arb_mat(cell.numbers("spread", m, None)), cell.numbers("slopes", k, count)
        Y = F * F.transpose()
        paid = Y.trace() + total(x[u, b] * M[b][u, u] for u in range(k) for b in range(count))
        S = diagonal([(energy - cell.numbers("bound") - paid) / k] * (k * m))
        for u, denominators in enumerate((x * g).tolist()):
            divided = [[entry / below for entry, below in zip(row, denominators, strict=True)] for row in rows]
            K = arb_mat(divided) * weighted.transpose()
            for (i, b), other in product(enumerate(classes), range(m)):
                apart = slopes[u][b] * (2 - slopes[u][b] * x[u, b]) * Y[i, other] if classes[other] == b else 0
                S[u * m + i, u * m + other] += apart - K[i, other]
            for (i, b), other in product(enumerate(classes), range(k)):
                S[u * m + i, other * m + i] += M[b][u, other]
        return S

    rows, vertices = weighted.tolist(), _vertices(step, count, k)
    cells = step.records("cells", len(vertices))
    for index, cell in enumerate(cells):
        with within(f"cell {index}"):
            require(all(is_positive_definite(slack(cell, x)) for x in vertices[index]), "its bound cannot be shown")
    return smallest(*(cell.numbers("bound") for cell in cells))


def _vertices(step: Fields, count: int, k: int) -> list[list[arb_mat]]:
    """For each final cell and vertex, the k x count matrix of shares."""
    if k == 1:
        corners = [arb_mat([[int(b == v) for b in range(count)]]) for v in range(count)]
    else:
        require(count == 2, "it needs rank 1, or two classes")
        corners = [arb_mat([[int(u < v), int(u >= v)] for u in range(k)]) for v in range(k + 1)]
    cells = [corners]
    for cell, first, second in step.integers("splits", 0, 2**31, None, 3):
        require(cell < len(cells) and max(first, second) < len(corners), "a split is out of range")
        one, other = list(cells[cell]), list(cells[cell])
        one[first] = other[second] = (one[first] + one[second]) / 2
        cells[cell] = one
        cells.append(other)
    return cells
