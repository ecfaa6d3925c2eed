"""From the data to a dense instance. A ridge, or a sign on the factors, can only raise the optimum."""

from flint import arb

from wlra_referee.fields import Fields, require
from wlra_referee.instance import Instance, zeros
from wlra_referee.linalg import smallest
from wlra_referee.problem import Problem


def bound(problem: Problem, step: Fields) -> arb:
    instance, factor = densified(problem, step)
    return instance.bound(step.record("proof")) * factor


def densified(problem: Problem, step: Fields) -> tuple[Instance, arb]:
    """An instance, and a factor: every fit costs at least that many times its cost in the instance."""
    require(not (problem.has_row_offsets or problem.has_column_offsets), "it does not hold with offsets")
    unit = arb(2) ** step.integers("value_power", -4096, 4096)
    weights = step.numbers("weights", len(problem.values), each="at least 0")
    A, W, ratios = zeros(*problem.shape), zeros(*problem.shape), []
    cells = zip(problem.rows, problem.columns, problem.values, problem.squared_weights, weights, strict=True)
    for i, j, value, squared_weight, weight in cells:
        if weight > 0:
            A[i][j], W[i][j] = value / unit, weight
            ratios.append(squared_weight / (weight * weight))
    require(len(ratios) > 0, "every weight is 0")
    return Instance(A, W, problem.rank), unit * unit * smallest(*ratios)
