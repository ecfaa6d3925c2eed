"""`wlra compare`: several methods on several instances, against the proved optimum."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wlra_cli.graph_options import seed_option
from wlra_cli.options import FILE, instance_options, load_problem
from wlra_cli.output import BadInput, check_writable, force_option, printable, write_file, write_files

if TYPE_CHECKING:
    from wlra_cli.comparison.rows import Row

TABLE_FILES = ("compare.json", "compare.csv", "compare.tex")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
MAX_PLOTTED_INSTANCES = 40
MAX_STARTS = 100_000
INTERRUPTED = 130


@click.command("compare")
@click.argument("files", metavar="FILE...", type=FILE, nargs=-1, required=True)
@click.option("--rank", "-k", type=int, metavar="K", help="The rank, for files that hold none.")
@click.option(
    "--methods",
    metavar="LIST",
    multiple=True,
    help="Methods of solve, and svd, with commas between; or 'all'.  [default: svd,als,varpro,auto]",
)
@click.option(
    "--starts",
    type=click.IntRange(1, MAX_STARTS),
    default=50,
    show_default=True,
    help="Random starts of als and of varpro.",
)
@click.option("--eps", type=float, default=1e-4, show_default=True, help="The gap to prove, and to count as success.")
@click.option("--time-limit", type=float, default=60.0, show_default=True, help="Seconds for each row.")
@seed_option
@click.option("--polish/--no-polish", default=True, help="Follow each method with local search, or keep its factors.")
@click.option("--workers", type=int, metavar="N", help="Local processes.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of rows instead of the table.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help=f"Folder for {', '.join(TABLE_FILES)}.")
@click.option("--plot", type=FILE, help="Draw the costs and the landscapes: a .png, .pdf or .svg file.")
@force_option
@instance_options
def command(
    files: tuple[Path, ...],
    rank: int | None,
    methods: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    as_json: bool,
    out: Path | None,
    plot: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Compare heuristics and exact methods with the proved optimum.

    Ctrl-C ends the sweep and keeps the finished rows.
    """
    from wlra.model.settings import Settings
    from wlra.runtime.executors import open_executor
    from wlra_cli.comparison.rows import Study, rows_of
    from wlra_cli.comparison.sweep import sweep, with_reference
    from wlra_cli.comparison.tables import json_table, text_table

    settings = Settings(**{name: options.pop(name) for name in ("starts", "eps", "time_limit", "seed", "polish")})
    chosen, names = _chosen_methods(methods), _names(files)
    _check_outputs(out, plot, force, len(names))
    studies = [Study(name, load_problem(file, rank, **options), settings.eps) for file, name in names.items()]

    total, done, interrupted = len(studies) * len(with_reference(chosen)), 0, False
    try:
        with open_executor(workers, scheduler) as executor:
            click.echo(f"Running {total} rows; Ctrl-C keeps the finished ones", err=True)
            for done, (study, method) in enumerate(sweep(studies, chosen, settings, executor), 1):
                _save(rows_of(studies, chosen), out)  # After every row, so that even a kill loses nothing finished.
                run = study.runs[method]
                line = f"[{done}/{total}] {study.name} {method}: {run.status}, {run.seconds:.2f} s"
                click.echo(printable(line), err=True)
    except KeyboardInterrupt:
        interrupted = True
        click.echo(f"Interrupted after {done} of {total} rows", err=True)

    rows = rows_of(studies, chosen)
    click.echo((json_table if as_json else text_table)(rows), nl=False)
    _save(rows, out)
    if plot and rows:
        from wlra_cli.comparison.plots import comparison_figure, figure_bytes

        write_file(plot, figure_bytes(comparison_figure(studies, chosen), plot.suffix), force)
    if interrupted:
        raise SystemExit(INTERRUPTED)


def _chosen_methods(lists: tuple[str, ...]) -> list[str]:
    from wlra.model.settings import METHODS

    known = ["svd", *METHODS]
    chosen = " ".join(lists).replace(",", " ").split() or ["svd", "als", "varpro", "auto"]
    for method in chosen:
        if method not in (*known, "all"):
            raise BadInput(f"unknown method {method!r}; choose from {', '.join(known)}, or all")
    return known if "all" in chosen else list(dict.fromkeys(chosen))


def _names(files: tuple[Path, ...]) -> dict[Path, str]:
    """Name instances by their files' stems, or by their paths where two stems are alike."""
    from wlra.model.settings import METHODS

    for file in files:
        if str(file).rstrip(",") in ("svd", *METHODS) and not file.exists():
            raise BadInput(f"{file} is not a file; list methods with commas and no spaces, as in --methods als,varpro")
    distinct = len({file.stem for file in files}) == len(set(files))
    return {file: file.stem if distinct else str(file) for file in files}


def _check_outputs(out: Path | None, plot: Path | None, force: bool, instances: int) -> None:
    if plot and plot.suffix.lower() not in FIGURE_SUFFIXES:
        raise BadInput(f"--plot {plot}: the name must end in one of {', '.join(FIGURE_SUFFIXES)}")
    if plot and instances > MAX_PLOTTED_INSTANCES:
        raise BadInput(f"--plot draws at most {MAX_PLOTTED_INSTANCES} instances, but there are {instances}")
    check_writable([*(out / name for name in TABLE_FILES if out), *filter(None, [plot])], force)


def _save(rows: list["Row"], out: Path | None) -> None:
    from wlra_cli.comparison.tables import csv_table, json_table, latex_table

    if out and rows:
        tables = json_table(rows), csv_table(rows), latex_table(rows)
        write_files({out / name: table for name, table in zip(TABLE_FILES, tables, strict=True)}, force=True)
