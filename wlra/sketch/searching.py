"""Binary search on the cost, as the methods `naive` and `sketch` run and report it."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from polysys import Deadline, Ending, Reply, binary_search
from wlra.local.descent import fit_columns
from wlra.model.problem import Problem
from wlra.runtime.clock import Clock
from wlra.sketch.formulation import Factors

# A cost this small a share of |W A|^2 is past what factors in double precision can show.
_FLOOR = Fraction(1, 2**110)


class Outcome(NamedTuple):
    factors: Factors
    refused: float
    """The largest cost that the verifier refused, rounded down, or 0."""
    details: dict[str, Any]
    notes: tuple[str, ...]


def search_cost(
    problem: Problem, ask: Callable[[Fraction, Deadline], Reply[Factors]], eps: float, clock: Clock
) -> Outcome:
    # Twice the cost of X = 0, so that the search cannot close before some witness has been found.
    upper = Fraction(2 * (1 + min(eps, 1e6)) * float(np.sum((problem.weights * problem.values) ** 2)))
    deadline = Deadline(clock.remaining, lambda: clock.interrupted)
    bracket = binary_search(ask, upper, min(eps, 1e6), _FLOOR * (upper or 1), deadline)
    trace = [
        {"cost": float(cost), "answer": answer.value, "seconds": seconds} for cost, answer, seconds in bracket.trace
    ]
    notes: tuple[str, ...] = ()
    if bracket.ending is Ending.UNDECIDED:
        notes = ("The binary search did not close: the verifier gave no answer in the time it had.",)
    factors = bracket.witness or fit_columns(problem, np.ones((problem.shape[0], problem.rank)))[:2]
    return Outcome(factors, math.nextafter(float(bracket.lower), 0), {"binary_search": trace}, notes)
