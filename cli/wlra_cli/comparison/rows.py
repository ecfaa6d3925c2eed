"""From finished runs to the rows of the comparison."""

import statistics
from dataclasses import dataclass, field

from wlra.model.problem import Problem
from wlra.model.record import Status
from wlra_cli.comparison.runs import HEURISTICS, Outcome, Run


@dataclass(frozen=True)
class Row:
    """One method on one instance. None stands for a figure that is not known."""

    instance: str
    method: str
    status: str
    starts: int
    cost: float | None
    median_cost: float | None
    lower_bound: float
    """The best bound that any method proved for the instance."""
    own_lower_bound: float
    ratio: float | None
    success_rate: float | None
    """The share of starts that reach the optimum; None unless the optimum is proved."""
    best_known_rate: float | None
    seconds: float
    note: str


@dataclass
class Study:
    """One instance, and the methods that have finished on it."""

    name: str
    problem: Problem
    eps: float
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def lower_bound(self) -> float:
        return max((run.lower_bound for run in self.runs.values()), default=0.0)

    @property
    def best_cost(self) -> float:
        return min((outcome.cost for run in self.runs.values() for outcome in run.outcomes), default=float("inf"))

    @property
    def fits_exactly(self) -> bool:
        return any(run.status == Status.EXACT_FIT for run in self.runs.values())

    @property
    def proved(self) -> bool:
        return self.fits_exactly or any(run.status == Status.OPTIMAL for run in self.runs.values())

    def reached(self, outcomes: list[Outcome]) -> list[bool]:
        """Which outcomes come within eps of the best one."""
        if self.fits_exactly:
            return [outcome.worst_error <= self.eps for outcome in outcomes]
        target = self.best_cost * (1 + self.eps)
        return [outcome.cost <= target for outcome in outcomes]

    def row(self, method: str) -> Row:
        run = self.runs[method]
        costs = [outcome.cost for outcome in run.outcomes]
        rate = statistics.fmean(self.reached(run.outcomes)) if costs else None
        cut_short = method in HEURISTICS and run.status == Status.TIME_LIMIT
        return Row(
            instance=self.name,
            method=method,
            status=run.status,
            starts=len(costs),
            cost=min(costs, default=None),
            median_cost=statistics.median(costs) if costs else None,
            lower_bound=self.lower_bound,
            own_lower_bound=run.lower_bound,
            ratio=min(costs) / self.lower_bound if costs and self.lower_bound else None,
            success_rate=rate if self.proved else None,
            best_known_rate=rate,
            seconds=run.seconds,
            note=f"{len(costs)} random starts finished within the time limit" if cut_short else run.note,
        )


def rows_of(studies: list[Study], methods: list[str]) -> list[Row]:
    return [study.row(method) for study in studies for method in methods if method in study.runs]
