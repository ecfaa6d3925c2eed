"""One tree for several tilts of a model: a box may be discarded by the table of any of them."""

from flint import arb

from wlra_referee.fields import Fields, require, within
from wlra_referee.linalg import ZERO, smallest
from wlra_referee.problem import Problem
from wlra_referee.roots.model import Tilted, upright
from wlra_referee.roots.scaled import densified
from wlra_referee.steps.tree import Boxes, underestimate_of


def bound(problem: Problem, step: Fields) -> arb:
    problem, weights, share = upright(problem, step)
    records, tables = step.records("tables"), []
    require(len(records) > 0, "there are no tables")
    for index, record in enumerate(records):
        with within(f"table {index}"):
            require(not record.has("pads") and _frame(record) == _frame(records[0]), "it differs beyond a tilt")
            tilted = Tilted(problem, weights, record)
            instance, factor = densified(tilted.table(), record.record("scaled"))
            tables.append((tilted, factor, underestimate_of(instance, record.record("tree"))))
    boxes, bounds = Boxes(instance), []
    for index, move in enumerate(step.records("moves")):
        with within(f"move {index}"):
            tilted, factor, underestimate = tables[move.integers("table", 0, len(tables))]
            bounds.append(tilted.bound(factor * boxes.make(move, underestimate, floor=ZERO)))
    require(not boxes.open, "a region is not covered")
    return share * smallest(*bounds)


def _frame(table: Fields) -> list[object]:
    """What decides the subspace that a point of a box stands for."""
    tree = table.record("tree")
    basis = tree.has("ratios") and tree.record("ratios").raw("basis")
    return [table.raw("row_centres"), table.raw("column_centres"), tree.raw("row_scale"), basis]
