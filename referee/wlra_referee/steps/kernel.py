"""Columns with one pattern of weights are replaced by a few stand-ins, for a known change in cost."""

from flint import arb, arb_mat

from wlra_referee.fields import Fields, require, within
from wlra_referee.instance import Instance
from wlra_referee.linalg import ZERO, Table, identity, is_positive_definite, solve, squared_length


def bound(instance: Instance, step: Fields) -> arb:
    (m, n), offset = instance.shape, ZERO
    A: Table = [[] for _ in range(m)]
    W: Table = [[] for _ in range(m)]
    used: set[int] = set()
    for index, group in enumerate(step.records("groups")):
        with within(f"group {index}"):
            columns, shift = group.selection("columns", n), group.numbers("shift", each="positive")
            require(used.isdisjoint(columns), "it shares a column with an earlier one")
            used.update(columns)
            pattern, stand_ins = group.numbers("pattern", m, each="at least 0"), group.numbers("stand_ins", m, None)
            scales = dict(zip(columns, group.numbers("scales", len(columns), each="at least 0"), strict=True))
            require(len(stand_ins[0]) > 0, "it has no stand-in")
            is_under = all(pattern[i] * scales[j] <= instance.W[i][j] for i in range(m) for j in columns)
            require(is_under, "it raises a weight")
            M = arb_mat([[pattern[i] * scales[j] * instance.A[i][j] for j in columns] for i in range(m)])
            K = arb_mat([[pattern[i] * value for value in stand_ins[i]] for i in range(m)])
            require(_dominates(K, shift, M), "the stand-ins do not dominate the columns")
        offset += squared_length(M.entries()) - squared_length(K.entries()) - instance.rank * shift
        for i in range(m):
            A[i] += stand_ins[i]
            W[i] += [pattern[i]] * len(stand_ins[i])
    require(len(used) > 0, "there are no groups")
    return offset + Instance(A, W, instance.rank).bound(step.record("proof"))


def _dominates(K: arb_mat, shift: arb, M: arb_mat) -> bool:
    """Whether M M' is under K K' + shift I, decided on the shorter side of M."""
    Kt, Mt = K.transpose(), M.transpose()
    if M.nrows() <= M.ncols():
        return is_positive_definite(K * Kt + identity(M.nrows()) * shift - M * Mt)
    Z = solve(Kt * K + identity(K.ncols()) * shift, Kt * M)
    return is_positive_definite(identity(M.ncols()) * shift - Mt * M + Mt * K * Z)
