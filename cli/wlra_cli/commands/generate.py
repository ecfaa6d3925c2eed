"""`wlra generate`: instances from graphs, from formulas and from seeded families."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wlra_cli.graph_options import Decorator, graph_options, load_graph, penalty, seed_option, together
from wlra_cli.options import FILE
from wlra_cli.output import (
    BadInput,
    check_writable,
    force_option,
    json_option,
    print_fields,
    print_json,
    rounded_down,
    write_files,
)

if TYPE_CHECKING:
    from wlra_reductions.enumeration import Enumerated
    from wlra_reductions.graph import Graph
    from wlra_reductions.instance import Instance


def sides(text: str) -> tuple[int, int]:
    sizes = re.fullmatch(r"([1-9][0-9]{0,17})[xX,]([1-9][0-9]{0,17})", text)
    if not sizes:
        raise ValueError(f"{text!r} is not two positive sizes, such as 6x8")
    return int(sizes[1]), int(sizes[2])


output_options = together(
    click.option("--out", type=FILE, required=True, help="The .npz file to write."), force_option, json_option
)
shape_options = together(
    click.option("--shape", type=sides, required=True, metavar="MxN", help="Rows and columns."), seed_option
)
reduction_options = together(
    click.option("--penalty", type=penalty, metavar="W", help="The weight on non-edges.  [default: n^6]"),
    click.option("--pad-to", type=int, metavar="N", help="Pad to N x N by repeating W; OPT stays the same."),
    click.option(
        "--time-limit",
        type=click.FloatRange(min=0),
        default=30.0,
        show_default=True,
        help="Seconds to spend on finding the largest biclique, which gives the interval for OPT.",
    ),
    output_options,
)
graph_out_option = click.option("--graph-out", type=FILE, help="Also write the graph, as a biadjacency .csv.")


@dataclass(frozen=True)
class Reduction:
    """The values of `reduction_options`."""

    penalty: float | None
    pad_to: int | None
    time_limit: float
    out: Path
    force: bool
    as_json: bool

    def check_outputs(self, *others: Path | None) -> None:
        paths = [self.out, *filter(None, others)]
        if len({path.resolve() for path in paths}) < len(paths):
            raise BadInput("two outputs have the same name")
        _check_instance_file(self.out, self.force)
        check_writable(paths, self.force)

    def write(
        self, graph: "Graph", source: dict[str, Any], files: dict[Path, str], found: "Enumerated | None" = None
    ) -> None:
        from wlra.runtime.clock import Clock
        from wlra_reductions.enumeration import largest_biclique
        from wlra_reductions.meb import biclique_instance, check_padding, exact_penalty

        exact_penalty(graph, self.penalty)
        if self.pad_to is not None:
            check_padding(graph, self.pad_to)
        if found is None:
            clock = Clock(self.time_limit)
            with clock.catching_interrupt():
                found = largest_biclique(graph, clock)
        largest = found.biclique if found.complete else None
        instance = biclique_instance(graph, self.penalty, largest=largest, pad_to=self.pad_to)
        instance.origin["source"] = source
        _write(instance, self.out, self.force, self.as_json, files)


@click.group("generate")
def command() -> None:
    """Make instances: from graphs, from 4-SAT, or from seeded families."""


@command.command()
@click.argument("file", metavar="GRAPH", type=FILE)
@reduction_options
@graph_options
def meb(file: Path, **options: Any) -> None:
    """Reduce maximum edge biclique to rank-one WLRA.

    GRAPH is an edge list, a KONECT file, or a biadjacency matrix (CSV or Matrix Market).
    """
    reduction = Reduction(**{name: options.pop(name) for name in Reduction.__dataclass_fields__})
    reduction.check_outputs()
    reduction.write(load_graph(file, **options), {"kind": "file", "name": file.name}, {})


@command.command()
@shape_options
@click.option("--density", type=float, default=0.5, show_default=True, help="The probability of each edge.")
@click.option("--plant", type=sides, metavar="AxB", help="Plant a biclique of this shape.")
@graph_out_option
@reduction_options
def biclique(
    shape: tuple[int, int],
    seed: int,
    density: float,
    plant: tuple[int, int] | None,
    graph_out: Path | None,
    **options: Any,
) -> None:
    """A random graph or a planted biclique, reduced as by meb."""
    from wlra_reductions.generators import random_graph

    reduction = Reduction(**options)
    reduction.check_outputs(graph_out)
    graph = random_graph(*shape, density, seed, plant=plant)
    source = {"kind": "random graph", "density": density, "plant": plant, "seed": seed}
    reduction.write(graph, source, _graph_file(graph, graph_out))


@command.command()
@click.argument("file", metavar="[CNF]", type=FILE, required=False)
@click.option("--variables", type=int, metavar="N", help="Draw a formula on N variables, in place of CNF.")
@click.option("--clauses", type=int, metavar="M", help="Draw M clauses.")
@click.option("--planted", is_flag=True, help="Draw only clauses that a hidden assignment satisfies.")
@seed_option
@click.option("--pattern", metavar="BITS", help="Which of the 15 graphs to use, such as 1010.")
@click.option("--cnf-out", type=FILE, help="Also write the formula, in DIMACS form.")
@graph_out_option
@reduction_options
def sat(
    file: Path | None,
    variables: int | None,
    clauses: int | None,
    planted: bool,
    seed: int,
    pattern: str | None,
    cnf_out: Path | None,
    graph_out: Path | None,
    **options: Any,
) -> None:
    """Reduce 4-SAT to a graph, and the graph to WLRA.

    The formula is the DIMACS file CNF, or is drawn at random. Of its 15 graphs, the default is the planted
    assignment's, or else the one with the largest biclique.
    """
    from wlra.runtime.clock import Clock
    from wlra_reductions import sat as chain
    from wlra_reductions.dimacs import format_dimacs, read_dimacs
    from wlra_reductions.graph import check_shape
    from wlra_reductions.meb import exact_penalty

    reduction = Reduction(**options)
    reduction.check_outputs(cnf_out, graph_out)
    source: dict[str, Any]
    if file and variables is None and clauses is None and not planted:
        formula, source = read_dimacs(file), {"kind": "DIMACS file", "name": file.name}
    elif not file and variables is not None and clauses is not None:
        check_shape(clauses, clauses)
        formula = chain.random_formula(variables, clauses, seed, planted=planted)
        source = {"kind": "planted 4-SAT" if planted else "random 4-SAT", "seed": seed}
    else:
        raise BadInput("give either a DIMACS file, or --variables and --clauses (and perhaps --planted)")

    found = None
    if pattern is None and formula.planted is not None:
        pattern = chain.commonest_pattern(formula, formula.planted)
    if pattern is None:
        exact_penalty(chain.pattern_graph(formula, chain.PATTERNS[0]), reduction.penalty)
        clock = Clock(reduction.time_limit)
        with clock.catching_interrupt():
            pattern, found = chain.best_pattern(formula, clock)
    graph = chain.pattern_graph(formula, pattern)
    source |= {"variables": formula.variables, "clauses": len(formula.clauses), "pattern": pattern}
    source["pigeonhole_edges"] = chain.pigeonhole_edges(formula)
    files = _graph_file(graph, graph_out) | ({cnf_out: format_dimacs(formula)} if cnf_out else {})
    reduction.write(graph, source, files, found)


def _add_family(name: str, summary: str, *parameters: Decorator) -> None:
    @command.command(name, help=summary)
    @shape_options
    @click.option("--rank", "-k", type=int, default=1, show_default=True, metavar="K", help="The rank to fit.")
    @together(*parameters)
    @output_options
    def family(shape: tuple[int, int], rank: int, out: Path, force: bool, as_json: bool, **chosen: Any) -> None:
        from wlra_reductions.generators import FAMILIES

        _check_instance_file(out, force)
        given = {parameter: value for parameter, value in chosen.items() if value is not None}
        _write(FAMILIES[name](*shape, rank, **given), out, force, as_json, {})


_noise = click.option("--noise", type=float, help="The size of the Gaussian noise.")
_missing = click.option("--missing", "share_missing", type=float, metavar="SHARE", help="The share of missing cells.")
_r = click.option("--r", "-r", type=int, help="The number of distinct rows or columns of W, or its rank.")
_add_family("noise", "No signal: random integers in A and in W.")
_add_family("planted", "Rank k plus noise, with an error bar on each cell.", _noise)
_add_family("missing", "As planted, with some cells missing.", _noise, _missing)
_add_family("completion", "Matrix completion: W is 0 or 1.", _noise, _missing)
_add_family("ratings", "Star ratings, scaled by each rater's deviation.", _noise, _missing)
_add_family("blocks", "W has r distinct rows and r distinct columns.", _r, _noise)
_add_family("columns", "W has r distinct columns.", _r, _noise)
_add_family("rows", "W has r distinct rows.", _r, _noise)
_add_family("rank-r", "W has rank r.", _r, _noise)


def _check_instance_file(out: Path, force: bool) -> None:
    if out.suffix.lower() != ".npz":
        raise BadInput(f"--out {out}: the name must end in .npz")
    check_writable([out], force)


def _graph_file(graph: "Graph", path: Path | None) -> dict[Path, str]:
    from wlra.files.writing import csv_text

    if path and path.suffix.lower() != ".csv":
        raise BadInput(f"--graph-out {path}: the name must end in .csv")
    return {path: csv_text(graph.adjacency.astype(int), graph.left, graph.right)} if path else {}


def _write(instance: "Instance", out: Path, force: bool, as_json: bool, others: dict[Path, str]) -> None:
    write_files({out: instance.to_npz(), **others}, force)
    origin = instance.origin
    if as_json:
        print_json({"file": str(out), "shape": instance.A.shape, "rank": instance.k, **origin})
        return
    m, n = instance.A.shape
    fields = [("wrote", ", ".join(map(str, [out, *others]))), ("instance", f"{m} x {n}, rank {instance.k}")]
    print_fields(fields + (_reduction_fields(origin) if origin["family"] == "meb" else list(origin.items())))


def _reduction_fields(origin: dict[str, Any]) -> list[tuple[str, Any]]:
    fields = [(name, origin["source"][name]) for name in ("pattern", "pigeonhole_edges") if name in origin["source"]]
    fields = [(name.replace("_", " "), value) for name, value in fields]
    fields += [("edges", origin["edges"]), ("penalty", origin["penalty"])]
    if origin["biclique"] is None:
        return [*fields, ("largest biclique", "unknown: the search was cut short; raise --time-limit")]
    left, right = map(len, origin["biclique"].values())
    return [
        *fields,
        ("largest biclique", f"{left} x {right}, {origin['max_biclique']} edges"),
        ("proved", f"{rounded_down(origin['opt_lower'])} <= OPT <= {origin['opt_upper']:.0f}"),
    ]
