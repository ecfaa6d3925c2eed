"""The parameters that decide how hard an instance is, and what each method makes of them."""

from typing import Any

from wlra.algebra.method import routes
from wlra.algebra.table import Core
from wlra.check.root import Root
from wlra.errors import MethodRefused
from wlra.model.problem import MAX_DENSE_CELLS, Problem
from wlra.model.settings import Settings
from wlra.prove.kernel.prover import class_count
from wlra.prove.models.tables import plain_stand_in
from wlra.prove.strategy import assessments
from wlra.sketch.cases import Structure
from wlra.sketch.naive import choose_builder


def survey(problem: Problem, settings: Settings) -> dict[str, Any]:
    """JSON fields. Those about structure are None for a table too large to hold dense."""
    (m, n), k, core = problem.shape, problem.rank, Core.of(problem)
    fields: dict[str, Any] = {
        "shape": [m, n],
        "rank": k,
        "observed": len(problem.values),
        "missing": m * n - len(problem.values),
        "least_weight": float(problem.weights.min()),
        "largest_weight": float(problem.weights.max()),
    }
    fields |= dict.fromkeys(["distinct_rows", "distinct_columns", "weight_rank", "sketch_case", "sketch_size"])
    unknowns: dict[str, int | None] = {"naive": (m + n) * k}
    unknowns |= dict.fromkeys(["eliminated", "subspace", "exact"], core.dimension) | {"kernel": None, "sketch": None}

    if problem.fits_dense and (classes := class_count(Root(problem).instance)):
        # The first kernel keeps k + 1 directions of each class.
        unknowns["kernel"] = k * max(min(m, n, classes * (k + 1)) - k, 0)

    def examine_structure() -> None:
        structure = Structure.of(problem)
        rows, columns = len(structure.row_classes), len(structure.column_classes)
        fields.update(distinct_rows=rows, distinct_columns=columns, weight_rank=structure.rank)
        t = structure.size(k, settings.eps, settings.sketch_size)
        fields.update(sketch_case=structure.case.value, sketch_size=t)
        unknowns["sketch"] = structure.unknowns(k, t)

    refusals = {}
    checks = {
        "naive": lambda: choose_builder(problem),
        "exact": lambda: routes(core),
        "sketch": examine_structure,
    }
    for method, check in checks.items():
        try:
            check()
        except MethodRefused as refusal:
            refusals[method] = str(refusal).split("; use ")[0]
    return fields | {"unknowns": unknowns, "refusals": refusals} | plan(problem)


def plan(problem: Problem) -> dict[str, Any]:
    """The provers that `auto` tries, in order, until one closes the gap; and those that it passes over."""
    pieces = assessments(Root(plain_stand_in(problem)).instance) if problem.fits_dense else []
    tried = {name: found.reason for piece in pieces for name, found in piece.items() if found.applies}
    passed = {name: found.reason for piece in pieces for name, found in piece.items() if name not in tried}
    nothing = "the entries are few enough to be fitted exactly or in the limit, so the bound is 0"
    if not problem.fits_dense:
        nothing = f"the provers need the dense table, which would pass {MAX_DENSE_CELLS:,} cells"
    first, reason = next(iter(tried.items()), ("varpro", nothing))
    return {"auto": first, "reason": reason, "provers": tried, "passed_over": passed}
