"""The cost of every fit falls with the weights."""

from flint import arb

from wlra_referee.fields import Fields, require
from wlra_referee.instance import Instance


def bound(instance: Instance, step: Fields) -> arb:
    m, n = instance.shape
    weights = step.numbers("weights", m, n, each="at least 0")
    require(all(weights[i][j] <= instance.W[i][j] for i in range(m) for j in range(n)), "it raises a weight")
    return Instance(instance.A, weights, instance.rank).bound(step.record("proof"))
