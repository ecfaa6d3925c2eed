"""The two claims of an export: what its factors cost at most, and what every fit costs at least."""

from flint import ctx

from wlra_referee.fields import Fields, Rejected, parse, require, within
from wlra_referee.instance import proved
from wlra_referee.linalg import ZERO
from wlra_referee.problem import Problem

FORMAT, VERSION = "wlra-proof", 1
# More bits make the balls narrower. No number of them can make a false claim pass.
BITS = 192


def check(text: str | bytes) -> str:
    """Says what the export proves, or raises Rejected."""
    try:
        with ctx.workprec(BITS):
            return _check(parse(text))
    except RecursionError:
        raise Rejected("it is nested too deeply") from None


def _check(export: Fields) -> str:
    with within("this is not a proof that this referee reads, as `wlra export` writes them"):
        export.choice("format", FORMAT)
        export.choice("version", VERSION)
    problem = Problem(export)
    require(export.raw("digest") == problem.digest, "the data do not have the stated digest")
    claimed_cost, claimed_bound = export.numbers("cost"), export.numbers("lower_bound")
    with within("factors"):
        cost = problem.cost(export.record("factors"))
        require(cost <= claimed_cost, f"they cost {cost.str(17, radius=False)}, more than the stated cost")
    bound = proved("roots", problem, export.record("proof")) if export.has("proof") else ZERO
    require(claimed_bound <= bound, f"the steps prove only {bound.str(17, radius=False)}, less than lower_bound")
    return _statement(problem, export)


def _statement(problem: Problem, export: Fields) -> str:
    weight = {"weights": "given", "sigma": "1 / given", "inverse_variance": "sqrt(given)"}[problem.convention]
    fit = "r 1' - " * problem.has_row_offsets + "1 c' - " * problem.has_column_offsets + "U V"
    ridge = f" + {export.record('objective').raw('ridge')!r} (|U|^2 + |V|^2)" * (problem.ridge > 0)
    lines = {
        "data": f"{problem.shape[0]} x {problem.shape[1]}, with {len(problem.values)} observed cells",
        "digest": problem.digest,
        "weights": f"W = {weight} ({problem.convention})" + ", times the stated row weights" * problem.has_row_weights,
        "cost": f"sum (W * (A - {fit}))^2{ridge}" + ", with U, V >= 0" * problem.nonnegative,
        "proved": f"no fit of rank {problem.rank} or less costs less than {export.raw('lower_bound')!r}",
        "and": f"the stated factors cost at most {export.raw('cost')!r}",
    }
    return "\n".join(f"{name:<8} {text}" for name, text in lines.items())
