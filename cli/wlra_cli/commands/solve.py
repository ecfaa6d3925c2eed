"""`wlra solve`: fit a table, and prove how good the fit is."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wlra_cli import report
from wlra_cli.options import FILE, instance_options, load_instance, spelled_options
from wlra_cli.output import BadInput, check_writable, force_option, json_option, print_json, printable, write_file
from wlra_cli.progress import live_progress
from wlra_cli.sparse_solve import solved_as_sparse, sparse_options

if TYPE_CHECKING:
    from wlra.files.instance import Instance
    from wlra.model.certificate import Certificate
    from wlra.result import Result
    from wlra.tasks.ranks import RankTrial

_MOST_RANKS = 100
_BOUND_MARGIN = 2e-6
_PICTURES = (".png", ".svg", ".pdf")
_SKETCHES = ("gaussian", "countsketch", "srht")
_METHODS = "auto, als, varpro, spectral, subspace, kernel, sketch, naive, exact or sparse"


def _parse_ranks(_context: click.Context, _option: click.Parameter, text: str | None) -> int | range | None:
    if text is None:
        return None
    first, dots, last = text.partition("..")
    try:
        ranks = range(int(first), int(last if dots else first) + 1)
    except ValueError:
        ranks = range(0)
    if not ranks or ranks[0] < 1:
        raise click.BadParameter(f"the rank is a whole number, at least 1, or a range such as 1..4, not {text!r}")
    if ranks[-1] - ranks[0] >= _MOST_RANKS:
        raise click.BadParameter(f"a range may hold at most {_MOST_RANKS} ranks")
    return ranks if dots else ranks[0]


@click.command(short_help="Fit a table at low rank, with a proved lower bound.")
@click.argument("file", type=FILE)
@click.option("--rank", "-k", metavar="K", callback=_parse_ranks, help="The rank, or a range to compare: 1..4.")
@click.option("--eps", type=float, help="Stop when cost <= (1 + eps) * lower bound.  [default: 1e-4]")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Then return the best so far.  [default: 60]")
@click.option("--method", metavar="NAME", help=f"{_METHODS}.  [default: auto]")
@click.option("--seed", type=int, help="The same seed repeats a finished run.  [default: 0]")
@click.option("--starts", type=int, help="Starts of the local search.")
@click.option("--polish/--no-polish", default=None, help="Follow the method with local search.  [default: polish]")
@click.option("--sketch", type=click.Choice(_SKETCHES), help="The kind of sketch, for --method sketch or sparse.")
@click.option("--sketch-size", type=int, help="Rows of the sketch, for --method sketch.")
@click.option("--resume", type=click.Path(), metavar="DIR", help="Carry on from the --out of a run that stopped early.")
@click.option("--workers", type=int, metavar="N", help="Processes for a long search.  [default: one a core, up to 8]")
@click.option("--scheduler", metavar="ADDRESS", help="Search on the Dask cluster at this address.")
@json_option
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the factors, fit and certificate.")
@click.option(
    "--plot",
    is_flag=False,
    flag_value="",
    metavar="[PICTURE]",
    help="Draw the fit and its residuals, or a range of ranks: .png, .svg or .pdf.  [default: fit.png or ranks.png]",
)
@force_option
@instance_options
@sparse_options
def command(
    file: Path, rank: int | range | None, as_json: bool, out: Path | None, plot: str | None, force: bool, **options: Any
) -> None:
    """Minimise sum (W * (A - U V))^2 over factors of rank K, and prove a lower bound on that sum.

    FILE holds A: a CSV, TSV or whitespace table, .xlsx, .npy, .npz, .mat or .mtx. Empty and NA cells are missing.
    Without weights, W is 1. The first Ctrl-C stops the search and reports the best so far.
    """
    from dataclasses import fields

    from wlra.model.settings import Settings

    if solved_as_sparse(file, rank, as_json, out, plot, force, options):
        return
    earlier = options.pop("resume")
    resume = _earlier_run(earlier, rank)
    in_place = bool(
        earlier and out and Path(earlier).resolve() in (out.resolve(), (out / "certificate.json").resolve())
    )
    rank = resume.rank if resume else rank
    chosen = {field.name: options.pop(field.name, None) for field in fields(Settings)}
    settings = Settings(**{name: value for name, value in chosen.items() if value is not None})
    picture = _picture_path(plot, out, isinstance(rank, range))
    inputs = [file, *(path for path in options.values() if isinstance(path, Path))]
    _check_outputs(rank, out, picture, force or in_place, inputs)
    if picture and picture.parent != out:
        check_writable([picture], force)
    instance = load_instance(file, rank[0] if isinstance(rank, range) else rank, **options)

    from wlra.tasks.ranks import scan_ranks, solve_centered

    if isinstance(rank, range):
        with live_progress() as on_progress:
            trials = scan_ranks(instance.uncentered, rank, settings, center=options["center"], on_progress=on_progress)
        _deliver_trials(instance, trials, as_json, out, picture, force)
    else:
        with live_progress() as on_progress:
            result = solve_centered(instance.uncentered, settings, options["center"], on_progress, resume)
        # A run resumed in place replaces its own files, unless that would lose part of the bound.
        if resume and in_place and result.lower_bound >= resume.lower_bound * (1 - _BOUND_MARGIN):
            force = True
        _deliver_result(instance, result, as_json, out, picture, force)
        if out and not as_json:
            _say(f"Check it with: wlra verify {spelled_options([file, out / 'certificate.json'], options)}")


def _earlier_run(place: str | None, rank: int | range | None) -> "Certificate | None":
    from wlra.errors import InvalidCertificate
    from wlra.files.results import load_certificate

    if place is None:
        return None
    try:
        certificate = load_certificate(place)
    except InvalidCertificate as error:
        raise BadInput(f"cannot resume from {place}: {error}") from None
    if rank not in (None, certificate.rank):
        raise BadInput(f"cannot resume from {place}: it is for rank {certificate.rank} alone")
    return certificate


def _picture_path(plot: str | None, out: Path | None, scanning: bool) -> Path | None:
    if plot and Path(plot).suffix.lower() not in _PICTURES:
        raise BadInput(f"--plot takes a name ending in {', '.join(_PICTURES)}, not {plot!r}")
    if plot:
        return Path(plot)
    if plot is None and not (scanning and out):
        return None
    return (out or Path()) / ("ranks.png" if scanning else "fit.png")


def _check_outputs(
    rank: int | range | None, out: Path | None, picture: Path | None, force: bool, inputs: list[Path]
) -> None:
    from wlra.files.results import FILE_NAMES

    paths = [picture] if picture else []
    if out and isinstance(rank, range):
        paths += [out / "ranks.json", *(out / f"rank-{each}" / name for each in rank for name in FILE_NAMES)]
    elif out:
        paths += [out / name for name in FILE_NAMES]
    for path in paths:
        if path.resolve() in [given.resolve() for given in inputs]:
            raise BadInput(f"{path} is an input of this run; write the results somewhere else")
    check_writable(paths, force)


def _deliver_result(
    instance: "Instance", result: "Result", as_json: bool, out: Path | None, picture: Path | None, force: bool
) -> None:
    from wlra.files.results import has_fitted_file, result_fields, save_result

    try:
        if out:
            save_result(result, out, force)
    finally:  # Neither a full disk nor a closed pipe may cost both the files and the report.
        if as_json:
            print_json(result_fields(result) | {"read": instance.notes})
        else:
            report.print_result(instance, result)
    if out:
        _say(f"Wrote {out}" + ("" if has_fitted_file(result) else ", without fitted.csv, which is too large"), as_json)
    if picture:
        from wlra_cli.solve_plots import fit_figure, image_bytes

        write_file(picture, image_bytes(fit_figure(instance, result), picture), force)
        _say(f"Drew {picture}", as_json)


def _deliver_trials(
    instance: "Instance", trials: list["RankTrial"], as_json: bool, out: Path | None, picture: Path | None, force: bool
) -> None:
    from wlra.files.results import save_result
    from wlra.files.writing import json_text

    fields = report.trial_fields(trials) | {"read": instance.notes}
    try:
        if out:
            for trial in trials:
                save_result(trial.result, out / f"rank-{trial.rank}", force)
            write_file(out / "ranks.json", json_text(fields), force)
    finally:
        if as_json:
            print_json(fields)
        else:
            report.print_trials(instance, trials)
    if out:
        _say(f"Wrote {out}", as_json)
    if picture:
        from wlra_cli.solve_plots import image_bytes, ranks_figure

        write_file(picture, image_bytes(ranks_figure(trials), picture), force)
    _say(f"Drew {picture}" if picture else "Add --plot to draw this table.", as_json)


def _say(sentence: str, quiet: bool = False) -> None:
    if not quiet:
        click.echo(printable(sentence))
