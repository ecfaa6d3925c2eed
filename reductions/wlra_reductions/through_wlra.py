"""A largest biclique from the general WLRA solver, which is told nothing of the graph."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from wlra.solver import solve_problem

from wlra.arrays import Floats
from wlra.clock import Clock
from wlra.problem import Problem
from wlra.result import Progress
from wlra.search.local import starts
from wlra.settings import Settings
from wlra_reductions.graph import Biclique, Graph
from wlra_reductions.meb import biclique_instance, exact_penalty, most_biclique_edges, round_factors, safe_penalty

STARTS_PER_PENALTY = 60
# A penalty is large enough once no cost seen lies more than this below D. Any value under 1 leaves room for a proof.
SLACK = 0.5


@dataclass(frozen=True)
class Answer:
    biclique: Biclique
    upper_bound: int
    """No biclique has more edges. It follows from `lower_bound` alone."""
    lower_bound: float
    """The solver's proved bound on OPT, at `penalty`."""
    penalty: float
    interrupted: bool = False

    @property
    def proved(self) -> bool:
        return self.biclique.edges == self.upper_bound


class _Incumbent:
    """The largest biclique that any factors have rounded to."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.biclique = Biclique()

    @property
    def left_out(self) -> int:
        return self.graph.edges - self.biclique.edges

    def offer(self, U: Floats, V: Floats) -> None:
        self.biclique = max(self.biclique, round_factors(self.graph, U, V), key=lambda biclique: biclique.edges)


def solve_biclique(
    graph: Graph,
    *,
    time_limit: float = 60.0,
    seed: int = 0,
    penalty: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Answer:
    """Find a biclique by rounding, and prove it largest if time allows.

    Small penalties are far easier to solve, so unless one is given, double it until OPT comes close to D.
    """
    Settings(time_limit=time_limit, seed=seed)
    weight = 2.0 if penalty is None else exact_penalty(graph, penalty)
    if graph.edges == 0:
        return Answer(Biclique(), 0, 0.0, weight)
    rows, columns = np.flatnonzero(graph.adjacency.any(axis=1)), np.flatnonzero(graph.adjacency.any(axis=0))
    core = Graph.numbered(graph.adjacency[np.ix_(rows, columns)])
    last_weight = safe_penalty(core) if penalty is None else weight
    best, clock = _Incumbent(core), Clock(time_limit)
    bound, interrupted = (0.0, weight), False

    for attempt in itertools.count(seed):
        problem = biclique_instance(core, weight).problem()
        with clock.catching_interrupt():
            cost = _local_search(problem, best, attempt, clock.share(0.2))
        if best.left_out == 0 or clock.expired:
            break
        if cost >= best.left_out - SLACK or weight >= last_weight:
            settings = Settings(eps=_coarsest_eps(cost, best.left_out), time_limit=clock.remaining or 1e-3, seed=seed)
            result = solve_problem(problem, settings, on_progress)
            best.offer(result.U, result.V)
            bound, interrupted = max(bound, (result.lower_bound, weight)), result.status == "interrupted"
            settled = most_biclique_edges(core, bound[0]) == best.biclique.edges
            if settled or interrupted or clock.expired or weight >= last_weight:
                break
        weight *= 2

    biclique = graph.biclique(rows[list(best.biclique.left)], columns[list(best.biclique.right)])
    return Answer(biclique, most_biclique_edges(graph, bound[0]), *bound, interrupted or clock.interrupted)


def _local_search(problem: Problem, best: _Incumbent, seed: int, clock: Clock) -> float:
    """Round every start, and return the least cost."""
    costs = []
    for fit in itertools.islice(starts(problem, "varpro", seed, clock), STARTS_PER_PENALTY):
        best.offer(fit.U, fit.V)
        costs.append(fit.cost)
    return min(*costs, best.left_out)


def _coarsest_eps(cost: float, left_out: int) -> float:
    """An eps for which cost / (1 + eps) lies just above D - 1."""
    return max(cost / (left_out - 0.99) - 1, 1e-4 / left_out)
