"""What `wlra solve` and `wlra verify` print."""

import math
from typing import TYPE_CHECKING, Any

import click

from wlra_cli.output import print_fields, rounded_down, rounded_up, table_text

if TYPE_CHECKING:
    from wlra.files.instance import Instance
    from wlra.result import Result
    from wlra.tasks.ranks import RankTrial

Fields = list[tuple[str, object]]

_ADVICE = {
    "optimal": "No fit of rank {rank} or less has a cost below the lower bound, and the gap is within eps = {eps:g}.",
    "exact_fit": "The factors reproduce every observed cell, to about ten digits.",
    "time_limit": "The lower bound is proved, but the gap is still open. A longer --time-limit may narrow it.",
    "interrupted": "These are the best factors so far, and the lower bound is proved.",
    "unproved": "The lower bound is proved, but this method cannot raise it, so a better fit may exist.",
}


def instance_fields(instance: "Instance") -> Fields:
    from wlra.files.selection import abridged

    problem = instance.problem
    (m, n), observed = problem.shape, len(problem.values)
    fields: Fields = [("read", note) for note in instance.notes]
    fields.append(("table", f"{m} x {n}, {observed:,} cells observed, {m * n - observed:,} missing"))
    if problem.column_labels:
        fields.append(("columns", abridged(problem.column_labels, 8)))
    objective = problem.convention.objective if instance.weighted else "sum (A - U V)^2"
    centring = "" if instance.column_means is None else ", with A centred: the proof is for the centred table"
    return [*fields, ("objective", f"{objective} over the observed cells{centring}")]


def bound_fields(cost: float, lower_bound: float, gap: float) -> Fields:
    return [("cost", f"{cost:.10g}"), ("lower bound", rounded_down(lower_bound)), ("gap", spelled_gap(gap))]


def spelled_gap(gap: float) -> str:
    return rounded_up(gap, 3) if math.isfinite(gap) else "none"


def print_result(instance: "Instance", result: "Result") -> None:
    from wlra.model.centering import NOTE

    problem, cells = instance.problem, result.cells
    fields = [*instance_fields(instance), ("rank", problem.rank), ("method", f"{result.method}: {result.reason}")]
    fields += bound_fields(result.cost, result.lower_bound, result.gap)
    fields.append(("weighted rms", f"{math.sqrt(result.cost / len(problem.values)):.7g}"))
    for name, count, first, meaning in (
        ("undetermined", cells.undetermined_count, cells.first_undetermined, "the data do not fix"),
        ("diverging", cells.diverging_count, cells.first_diverging, "the fit improves without end as it inflates"),
    ):
        if count:
            shown = [problem.cell_name(*cell) for cell in first[:4]] + [f"and {count - 4:,} more"] * (count > 4)
            fields.append((name, f"{meaning} {count:,} missing cell{'s' * (count > 1)}: {'; '.join(shown)}"))
    fields += detail_fields(result.details)
    fields += [("note", note) for note in result.notes if note != NOTE]
    fields.append(("time", f"{result.seconds:.2f} s, {result.nodes:,} nodes, seed {result.seed}"))
    advice = _ADVICE[result.status].format(rank=problem.rank, eps=result.eps)
    if not result.lower_bound and result.status not in ("optimal", "exact_fit"):
        advice = "These are the best factors found. Nothing is proved about how much better a fit could be."
    fields += [("status", result.status), ("", advice)]
    print_fields(fields)


def detail_fields(details: dict[str, Any]) -> Fields:
    """A method's own fields. Long ones are only counted; --json has them whole."""
    fields: Fields = []
    for name, value in details.items():
        if value is None or name in ("centered", "column_means"):
            continue
        if name == "minimal_polynomial":
            value = f"degree {len(value) - 1}; --json lists the coefficients"
        elif name == "sketched_shape":
            value = " x ".join(map(str, value))
        elif isinstance(value, list | tuple | dict):
            value = f"{len(value)}; --json lists them"
        elif isinstance(value, float):
            value = f"{rounded_down(value)}, not proved" if name.endswith("lower_bound") else f"{value:.10g}"
        fields.append((name.replace("_", " "), value))
    return fields


def print_trials(instance: "Instance", trials: list["RankTrial"]) -> None:
    from wlra.tasks.ranks import FOLDS, best_rank

    print_fields(instance_fields(instance))
    headings, lines = ["rank", "cost", "lower bound", "gap", "status", "held-out rms", "held-out median"], []
    for trial in trials:
        result, held = trial.result, trial.held_out
        errors = [f"{held.rms:.4g}", f"{held.median:.4g}"] if held else ["-", "-"]
        bounds = [str(value) for _, value in bound_fields(result.cost, result.lower_bound, result.gap)]
        lines.append([str(trial.rank), *bounds, result.status, *errors])
    click.echo("\n" + table_text(headings, lines))
    if held := trials[0].held_out:
        click.echo(
            f"Held-out errors are weighted, on {held.cells:,} cells left out in {FOLDS} folds. They are estimates."
        )
    if any(trial.held_out is None for trial in trials):
        click.echo("A dash means that too few cells could be left out at that rank, or that the run was stopped.")
    if best := best_rank(trials):
        click.echo(f"Rank {best} has the least held-out rms.")


def trial_fields(trials: list["RankTrial"]) -> dict[str, Any]:
    from wlra.files.results import result_fields
    from wlra.tasks.ranks import best_rank

    def held_out(trial: "RankTrial") -> dict[str, Any]:
        return {f"held_out_{name}": getattr(trial.held_out, name, None) for name in ("rms", "median", "cells")}

    ranks = [result_fields(trial.result) | held_out(trial) for trial in trials]
    return {"format": "wlra-ranks", "version": 1, "best_rank": best_rank(trials), "ranks": ranks}
