"""The `exact` method, for k(m - k) <= 2."""

from itertools import islice
from typing import Any

import numpy as np

from polysys import Deadline, OutOfTime
from wlra.algebra.cost import Cost
from wlra.algebra.elimination import Degenerate
from wlra.algebra.optimum import Candidate, Landscape
from wlra.algebra.real_points import Kind
from wlra.algebra.table import Core
from wlra.errors import MethodRefused
from wlra.local.descent import Fit, starts
from wlra.model.problem import Problem
from wlra.model.record import Proposal
from wlra.model.settings import Settings
from wlra.runtime.clock import Clock

MAX_DIMENSION = 2
MAX_ENTRIES = 30_000
MAX_CRITICAL_POINTS = 220
MAX_WORK = 10_000_000
"""Of (critical points)^2 x (bits of the data), which the time roughly follows."""
_FALLBACK_STARTS = 4
_INSTEAD = "use the method auto, which proves the optimum to any eps"


def eliminated_cost(core: Core) -> Cost:
    """Raises MethodRefused where the method does not apply."""
    problem = core.problem
    if core.dimension > MAX_DIMENSION:
        raise MethodRefused(
            f"exact needs k(m - k) <= {MAX_DIMENSION} on the short side m, but here it is {core.dimension}; {_INSTEAD}"
        )
    if len(problem.values) > MAX_ENTRIES:
        raise MethodRefused(f"exact takes up to {MAX_ENTRIES:,} cells, not {len(problem.values):,}; {_INSTEAD}")
    cost = Cost.of(core.entries(), len(core.rows), problem.rank)
    if cost.critical_points > MAX_CRITICAL_POINTS:
        raise MethodRefused(
            f"{len(cost.terms)} distinct weight patterns give about {cost.critical_points:,} critical points, "
            f"and the limit of exact is {MAX_CRITICAL_POINTS}; {_INSTEAD}"
        )
    most_bits = MAX_WORK // max(cost.critical_points, 40) ** 2
    if cost.bits > most_bits:
        raise MethodRefused(
            f"as rationals the data take {cost.bits:,} bits, and the limit of exact is {most_bits:,} at this size; "
            f"round them to fewer digits, or {_INSTEAD}"
        )
    return cost


def propose(problem: Problem, settings: Settings, clock: Clock) -> Proposal:
    core = Core.of(problem)
    cost, deadline = eliminated_cost(core), Deadline(clock.remaining, lambda: clock.interrupted)
    notes, polynomial = [], None
    fallback = min(islice(starts(problem, "varpro", settings.seed, clock), _FALLBACK_STARTS), key=lambda fit: fit.cost)
    try:
        landscape = Landscape(cost, core.entries(), deadline)
        try:
            polynomial, least = landscape.settle()
        except OutOfTime:
            least = landscape.candidates[:1]
            notes.append("The run stopped before the minimal polynomial was found.")
    except Degenerate as cause:
        raise MethodRefused(f"exact cannot list the critical points, since {cause}; {_INSTEAD}") from None
    except OutOfTime:
        note = "The run stopped before the critical points were found; the factors are from local search."
        return Proposal(fallback.U, fallback.V, notes=(note,))

    best = min(least, key=lambda one: one.pole is not None)
    details: dict[str, Any] = {
        "optimum": max(0.0, float(best.point.cost)),
        "minimal_polynomial": None if polynomial is None else [int(c) for c in reversed(polynomial.coeffs())],
        "complex_critical_points": None,
        "real_critical_points": None,
        "local_minima": None,
    }
    if cost.terms:
        details |= _census(landscape, least if polynomial is not None else [])
        if details["local_minima"] is None:
            notes.append("A critical point has a singular Hessian, so the local minima are not counted.")
    else:
        notes.append("Almost every subspace is optimal, so the critical points are not counted.")
    if best.pole is not None:
        notes.append("The optimum is a limit that no factors attain: a missing cell diverges on the way to it.")
    fit = _factors(core, best)
    return Proposal(fit.U, fit.V, details, tuple(notes))


def _census(landscape: Landscape, least: list[Candidate]) -> dict[str, Any]:
    points = [
        {
            "cost": max(0.0, float(one.point.cost)),
            "kind": (Kind.MINIMUM if any(one is other for other in least) else one.point.kind).value,
            "vector": one.point.p,
        }
        for one in landscape.candidates
        if one.pole is None
    ]
    kinds = [point["kind"] for point in points]
    return {
        "complex_critical_points": landscape.complex_points,
        "real_critical_points": len(points),
        "local_minima": None if Kind.DEGENERATE in kinds else kinds.count(Kind.MINIMUM),
        "critical_points": points,
    }


def _factors(core: Core, best: Candidate) -> Fit:
    p, identity = np.array(best.point.p), np.eye(len(core.rows))
    if best.pole is not None:
        return core.factors(identity[:, [best.pole]], np.insert(p, best.pole, 0)[:, None])
    if core.problem.rank == 1 or not core.rows:
        return core.factors(np.repeat(p[:, None], core.problem.rank, axis=1))
    pivot = int(np.argmax(p))
    identity[pivot] = -p
    return core.factors(np.delete(identity, pivot, axis=1))
