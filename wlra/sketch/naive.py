"""The `naive` method: a polynomial system with no sketch, a verifier, and binary search on the cost."""

from functools import partial

from wlra.algebra.table import Core
from wlra.errors import MethodRefused
from wlra.model.problem import Problem
from wlra.model.record import Proposal
from wlra.model.settings import Settings
from wlra.runtime.clock import Clock
from wlra.sketch import builders
from wlra.sketch.searching import search_cost

# Measured: past these sizes a verifier takes many seconds over a single question.
MAX_UNKNOWNS = 5
MAX_ELIMINATED_COLUMNS = {0: 0, 1: 12, 2: 3}
"""By the number of unknowns that are left."""


def choose_builder(problem: Problem) -> str:
    """Raises MethodRefused if neither system is small enough to decide."""
    unknowns = sum(problem.shape) * problem.rank
    if unknowns <= MAX_UNKNOWNS:
        return "naive"
    core = Core.of(problem)
    if len(core.columns) <= MAX_ELIMINATED_COLUMNS.get(core.dimension, -1):
        return "eliminated"
    raise MethodRefused(
        f"the naive system has {unknowns:,} unknowns, or {core.dimension:,} and {len(core.columns):,} denominators "
        f"with V eliminated; the verifier decides no more than 2 x {MAX_ELIMINATED_COLUMNS[1]} or 3 x 3; "
        "use the method auto"
    )


def propose(problem: Problem, settings: Settings, clock: Clock, *, verifier: str | None = None) -> Proposal:
    """By default z3 decides the naive system, and the numeric verifier, which is faster there, the eliminated one."""
    builder = choose_builder(problem)
    verifier = verifier or ("algebraic" if builder == "naive" else "numeric")
    formulation = builders.naive(problem) if builder == "naive" else builders.eliminated(Core.of(problem))
    outcome = search_cost(problem, partial(formulation.ask, verifier), settings.eps, clock)
    details = {
        "builder": builder,
        "unknowns": len(formulation.variables),
        "verifier": verifier,
        "verifier_lower_bound": outcome.refused,
    }
    return Proposal(*outcome.factors, details | outcome.details, outcome.notes)
