"""Each pattern of observed rows is an eigenvalue problem, and scatter may move from a pattern to one inside it."""

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO, Table, distortion, norm1, total


def bound(instance: Instance, step: Fields) -> arb:
    (m, n), patterns = instance.shape, step.records("patterns")
    row_scale = step.numbers("row_scale", m, each="positive")
    rows, scatters, used = list[list[int]](), list[arb_mat](), set[int]()
    for index, pattern in enumerate(patterns):
        with within(f"pattern {index}"):
            own, columns = pattern.selection("rows", m), pattern.integers("columns", 0, n, None)
            require(len(own) > instance.rank, "it needs more rows than the rank")
            require(len(set(columns) - used) == len(columns), "it counts a column that is counted already")
            scales = list(zip(columns, pattern.numbers("scales", len(columns), each="at least 0"), strict=True))
            require(all(row_scale[i] * s <= instance.W[i][j] for i in own for j, s in scales), "it raises a weight")
        used.update(columns)
        rows.append(own)
        scatters.append(_scatter([[row_scale[i] * s * instance.A[i][j] for j, s in scales] for i in own]))
    for index, link in enumerate(step.records("links")):
        with within(f"link {index}"):
            larger, smaller = (link.integers(end, 0, len(rows)) for end in ("larger", "smaller"))
            factor = dict(zip(rows[larger], link.numbers("factor", len(rows[larger]), None), strict=True))
            require(all(i in factor for i in rows[smaller]), "its patterns are not nested")
        scatters[larger] -= _scatter(list(factor.values()))
        scatters[smaller] += _scatter([factor[i] for i in rows[smaller]])
    return total(_least_eigenvalues(M, instance.rank, pattern) for M, pattern in zip(scatters, patterns, strict=True))


def _scatter(table: Table) -> arb_mat:
    matrix = arb_mat([[ZERO, *row] for row in table])
    return matrix * matrix.transpose()


def _least_eigenvalues(M: arb_mat, rank: int, pattern: Fields) -> arb:
    """At most the sum of all but the `rank` largest."""
    size = M.nrows()
    basis = arb_mat(pattern.numbers("basis", size, size))
    slip = distortion(basis)
    require(2 * slip < 1, "a basis is far from orthogonal")
    turned = (basis * M * basis.transpose()).tolist()
    # The lower ends are exact, so they sort truly.
    floors = sorted((row[i] - norm1(row[:i] + row[i + 1 :])).lower() for i, row in enumerate(turned))
    return total(floor - 2 * slip * abs(floor) for floor in floors[: size - rank])
