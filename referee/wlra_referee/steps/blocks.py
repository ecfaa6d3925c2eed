"""Blocks with rank-one weights share out W^2, and Eckart and Young's theorem bounds each."""

from collections import defaultdict

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance, zeros
from wlra_referee.linalg import ZERO, distortion, largest, squared_length, total


def bound(instance: Instance, step: Fields) -> arb:
    return bound_by_blocks(instance, step.records("blocks"))


def bound_by_blocks(instance: Instance, blocks: list[Fields]) -> arb:
    (m, n), result = instance.shape, ZERO
    handed_out: dict[tuple[int, int], arb] = defaultdict(arb)
    pull: dict[tuple[int, int], arb] = defaultdict(arb)
    for index, block in enumerate(blocks):
        with within(f"block {index}"):
            rows, columns = block.selection("rows", m), block.selection("columns", n)
            shape = len(rows), len(columns)
            row_scale = block.numbers("row_scale", len(rows), each="positive")
            column_scale = block.numbers("column_scale", len(columns), each="positive")
            D = block.numbers("shift", *shape) if block.has("shift") else zeros(*shape)
            target = arb_mat(*shape)
            for a, i in enumerate(rows):
                for b, j in enumerate(columns):
                    R = row_scale[a] * column_scale[b]
                    target[a, b] = R * instance.A[i][j] + D[a][b]
                    handed_out[i, j] += R * R
                    pull[i, j] += R * D[a][b]
            result -= total(map(squared_length, D))
            if block.has("tail"):
                result += tail_energy(target, instance.rank, block.record("tail"))
    for (i, j), used in handed_out.items():
        spare = instance.W[i][j] * instance.W[i][j] - used
        require(spare > 0, f"no weight is left over in row {i}, column {j}")
        result -= pull[i, j] * pull[i, j] / spare
    return result


def tail_energy(B: arb_mat, rank: int, tail: Fields) -> arb:
    """At most the squared distance from B to the matrices of this rank."""
    B = B.transpose() if B.nrows() > B.ncols() else B
    size = B.nrows()
    basis, s = arb_mat(tail.numbers("basis", size, size)), tail.numbers("scales", size, each="positive")
    turned = basis * B
    floors = [
        (row[i] - s[i] * total(abs(entry) / s[at] for at, entry in enumerate(row) if at != i)).lower()
        for i, row in enumerate((turned * turned.transpose()).tolist())
    ]
    # The lower ends are exact, so they sort truly.
    return largest(total(sorted(floors)[: max(size - rank, 0)]), ZERO) / (1 + distortion(basis))
