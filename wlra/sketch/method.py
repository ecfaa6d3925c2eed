"""The `sketch` method: guess a sketch (Razenshteyn, Song and Woodruff, STOC 2016)."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from polysys import Answer, Deadline, Reply
from wlra.errors import MethodRefused
from wlra.local.descent import starts
from wlra.model.problem import Problem
from wlra.model.record import Proposal, Record
from wlra.model.settings import Settings
from wlra.runtime.clock import Clock
from wlra.sketch.cases import Case, Structure
from wlra.sketch.compression import Compressed, compress
from wlra.sketch.formulation import Factors
from wlra.sketch.guess import from_compressed
from wlra.sketch.low_rank import GuessSearch
from wlra.sketch.searching import search_cost
from wlra.sketch.sizes import CONFIDENCE, draw, loss_factor, search_eps

MAX_DECIDED_UNKNOWNS = 6
# The compression is done in floating point, so a bound gives up this share of |W A| from its square root.
_ROUNDING = 1e-11

Solve = Callable[..., Record]
"""`wlra.solver.solve_problem`, for the compressed instance."""


class SubspaceVerifier:
    """Answers every question from one proved solve of the compressed instance."""

    def __init__(self, compressed: Compressed, eps: float, settings: Settings, clock: Clock, solve: Solve) -> None:
        # The offset is known exactly, so the small instance needs less relative accuracy than the whole.
        small, offset = compressed.small, compressed.offset
        rough = next(starts(small, "varpro", settings.seed, clock)).cost
        needed = eps / 3 * (1 + (min(offset / rough, 10) if rough else 0))
        inner = replace(settings, method="auto", polish=True, eps=needed, time_limit=math.inf)
        result = solve(small, inner, within=clock)
        self.factors = compressed.lift(result.U, result.V)
        self._lower, self._upper = (Fraction(offset) + Fraction(part) for part in (result.lower_bound, result.cost))

    def ask(self, cost: Fraction, deadline: Deadline) -> Reply[Factors]:
        if self._upper <= cost:
            return Reply(Answer.SAT, self.factors, self._upper)
        return Reply(Answer.UNSAT if cost < self._lower else Answer.UNKNOWN)


def propose(
    problem: Problem,
    settings: Settings,
    clock: Clock,
    solve: Solve,
    *,
    confidence: float = CONFIDENCE,
    verifier: str = "subspace",
) -> Proposal:
    """`verifier` is subspace, or one of polysys. Weights of low rank are searched numerically whatever it is."""
    structure, k = Structure.of(problem), problem.rank
    t = structure.size(k, settings.eps, settings.sketch_size, confidence)
    kind, rng = settings.sketch or "gaussian", np.random.default_rng(settings.seed)
    details: dict[str, Any] = {"sketch_case": structure.case.value, "sketch_size": t}
    if structure.case is Case.LOW_RANK:
        m = problem.shape[0]
        search = GuessSearch(problem, draw(kind, t, m, rng) if t < m else np.eye(m))
        count = settings.starts or min(16, max(1, 400_000 // problem.A.size))
        best = min(islice(search.descents(rng, clock), count), key=lambda fit: fit.cost)
        details["unknowns"] = search.regressions.basis.shape[1] * min(t, m) * k
        note = "The guesses were searched numerically, so the sketch promises no eps."
        return Proposal(best.U, best.V, details, (note,))

    compressed, eps = compress(problem, structure, t, kind, rng), search_eps(settings.eps)
    if verifier == "subspace":
        subspace = SubspaceVerifier(compressed, eps, settings, clock.share(0.9), solve)
        # Its answers take no time, so a run that was stopped still reports what had been refused by then.
        outcome = search_cost(problem, subspace.ask, eps, Clock())._replace(factors=subspace.factors)
    else:
        formulation = from_compressed(compressed, structure.case)
        if len(formulation.variables) > MAX_DECIDED_UNKNOWNS:
            raise MethodRefused(
                f"the sketched system has {len(formulation.variables):,} unknowns, and the {verifier} verifier is "
                f"given at most {MAX_DECIDED_UNKNOWNS}; use the subspace verifier"
            )
        outcome = search_cost(problem, partial(formulation.ask, verifier), eps, clock)

    size = float(np.linalg.norm(problem.weights * problem.values))
    refused = max(0.0, math.sqrt(outcome.refused) - _ROUNDING * size) ** 2
    details |= {"unknowns": structure.unknowns(k, t), "sketched_shape": compressed.small.shape, "verifier": verifier}
    notes = outcome.notes
    if not compressed.lossy_sides:
        details["verifier_lower_bound"] = refused
        notes += (f"A sketch of size {t:,} leaves nothing out here. A larger eps makes it smaller.",)
    elif kind == "gaussian" and t >= k + 2:
        loss = loss_factor(k, t, compressed.lossy_sides, confidence)
        details |= {"probable_lower_bound": refused / loss, "confidence": confidence}
    else:
        notes += (f"Only a Gaussian sketch of size {k + 2} or more gives a probable lower bound.",)
    return Proposal(*outcome.factors, details | outcome.details, notes)
