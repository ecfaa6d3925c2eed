"""`wlra verify`: check a certificate against the data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wlra_cli import report
from wlra_cli.options import FILE, instance_options, load_instance
from wlra_cli.output import json_option, print_fields, print_json, printable, rounded_down

if TYPE_CHECKING:
    from wlra.files.instance import Loaded
    from wlra.model.certificate import Certificate
    from wlra.model.problem import Problem


@click.command(short_help="Check a certificate against the data.")
@click.argument("file", type=FILE)
@click.argument("certificate_path", metavar="CERTIFICATE", type=click.Path(path_type=Path))
@click.option("--rank", "-k", type=click.IntRange(min=1), metavar="K", help="Reject a proof for any other rank.")
@click.option("--exact", is_flag=True, help="Also put it to the independent referee, which is much slower.")
@json_option
@instance_options
def command(file: Path, certificate_path: Path, rank: int | None, exact: bool, as_json: bool, **options: Any) -> None:
    """Check that CERTIFICATE proves its cost and lower bound for the table in FILE.

    CERTIFICATE is a certificate.json, or the folder that holds it. Give the weights, columns and --center as they
    were given to `wlra solve`. Exit code 0 means accepted, and 1 rejected.
    """
    instance = load_instance(file, 1, **options)

    from wlra.solver import verify_problem

    with rejecting(certificate_path, as_json):
        problem, certificate = matched(instance, certificate_path, rank)
        verdict = verify_problem(problem, certificate, exact=exact)

    if as_json:
        proved = {name: getattr(verdict, name) for name in ("cost", "lower_bound", "gap", "exact_fit")}
        context = {"objective": instance.problem.convention.objective, "centered": options["center"], "exact": exact}
        print_json({"verified": True, "rank": certificate.rank} | proved | context | {"read": instance.notes})
        return
    claim = f"no fit of rank {certificate.rank} or less has a cost below {rounded_down(verdict.lower_bound)}"
    if verdict.exact_fit:
        claim = f"the factors of rank {certificate.rank} reproduce every observed cell, to about ten digits"
    elif not verdict.lower_bound:
        claim = f"the cost of these factors of rank {certificate.rank}, and nothing about the best fit"
    print_fields(
        [
            *report.instance_fields(instance),
            ("rank", certificate.rank),
            *report.bound_fields(verdict.cost, verdict.lower_bound, verdict.gap),
            ("arithmetic", "exact and ball, by the referee" if exact else "floating point, with rigorous error bounds"),
            ("verified", claim),
        ]
    )


@contextmanager
def rejecting(certificate_path: Path, as_json: bool = False) -> Iterator[None]:
    """Report an invalid certificate, with exit code 1."""
    from wlra.errors import InvalidCertificate

    try:
        yield
    except InvalidCertificate as error:
        if as_json:
            print_json({"verified": False, "reason": str(error)})
        click.echo(printable(f"Rejected: {certificate_path}: {error}"), err=True)
        raise click.exceptions.Exit(1) from None


def matched(instance: "Loaded", certificate_path: Path, rank: int | None = None) -> "tuple[Problem, Certificate]":
    """The certificate, and the problem that it is to be checked against."""
    from wlra.errors import InvalidCertificate
    from wlra.files.results import load_certificate

    certificate = load_certificate(certificate_path)
    if rank not in (None, certificate.rank):
        raise InvalidCertificate(f"it is for rank {certificate.rank}, not {rank}")
    if certificate.digest != instance.problem.digest:
        raise InvalidCertificate(f"data step: {_other_data(instance, certificate.digest)}")
    return replace(instance.problem, rank=certificate.rank), certificate


def _other_data(instance: "Loaded", digest: str) -> str:
    from wlra.model.centering import centered

    if digest == instance.uncentered.digest:
        return "the certificate is for this table as it stands; leave out --center"
    if digest == centered(instance.uncentered)[0].digest:
        return "the certificate is for the centred table; add --center"
    return "the certificate belongs to other data; give the file, weights and columns that were given to wlra solve"
