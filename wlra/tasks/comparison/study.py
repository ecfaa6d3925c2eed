"""From finished runs to the rows of the comparison."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from wlra.model.problem import Problem
from wlra.model.record import Status
from wlra.tasks.comparison.runs import Outcome, Run

FORMAT_VERSION = 1

Row = dict[str, Any]
"""One method on one instance, as plain JSON. None stands for a figure that is not known."""


@dataclass
class Study:
    """One instance, and the methods that have finished on it."""

    name: str
    problem: Problem
    eps: float
    runs: dict[str, Run] = field(default_factory=dict)

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for run in self.runs.values() for outcome in run.outcomes]

    @property
    def lower_bound(self) -> float:
        return max((run.lower_bound for run in self.runs.values()), default=0.0)

    @property
    def best_cost(self) -> float:
        return min((outcome.cost for outcome in self.outcomes), default=math.inf)

    @property
    def fits_exactly(self) -> bool:
        return any(outcome.exact_fit for outcome in self.outcomes)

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
        best, rate = min(costs, default=math.inf), statistics.fmean(self.reached(run.outcomes)) if costs else None
        row = {
            "instance": self.name,
            "method": method,
            "status": run.status,
            "starts": len(costs),
            "cost": _finite(best),
            "median_cost": _finite(statistics.median(costs or [best])),
            "lower_bound": self.lower_bound,
            "own_lower_bound": run.lower_bound,
            "ratio": _finite(best / self.lower_bound) if self.lower_bound else None,
            "success_rate": rate if self.proved else None,
            "best_known_rate": rate,
            "seconds": run.seconds,
            "note": run.note,
            "format_version": FORMAT_VERSION,
            "costs": list(map(_finite, costs)),
        }
        if run.replay:
            start, steps, fit = run.replay
            factors = {name: part.tolist() for name, part in fit._asdict().items()}
            row["replay"] = {"start": start, "trajectory": [_finite(step.cost) for step in steps], **factors}
        return row


def rows_of(studies: list[Study], methods: list[str]) -> list[Row]:
    return [study.row(method) for study in studies for method in methods if method in study.runs]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
