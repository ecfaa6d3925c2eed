"""Output shared by the commands that write factors or points without a certificate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from wlra_cli.output import BadInput, check_writable, print_fields, print_json, printable, write_files

FACTOR_FILES = ("U.csv", "V.csv", "approximation.json")
FORMAT_VERSION = 1


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], force: bool) -> None:
    wanted = [path for path in outputs if path]
    for path in wanted:
        if path.resolve() in [given.resolve() for given in inputs if given]:
            raise BadInput(f"{path} is an input of this run; write the results somewhere else, with --out")
    check_writable(wanted, force)


def check_factor_outputs(out: Path | None, inputs: Sequence[Path | None], force: bool) -> None:
    if out and (out / "certificate.json").exists():
        raise BadInput(f"{out} holds a proved result, which these factors would not match; choose another place")
    check_outputs([out / name for name in FACTOR_FILES] if out else [], inputs, force)


def deliver_factors(
    result: Any,
    labels: tuple[Sequence[str] | None, Sequence[str] | None],
    report: list[tuple[str, str]],
    fields: dict[str, Any],
    as_json: bool,
    out: Path | None,
    force: bool,
) -> None:
    """Print the report, or `fields` with the result's own numbers, and write the factors if asked."""
    from wlra.files.writing import csv_text, json_text

    own = {name: value for name, value in vars(result).items() if name not in ("U", "V")}
    fields = {"format_version": FORMAT_VERSION, "rank": len(result.V), "status": "unproved"} | own | fields
    if as_json:
        print_json(fields)
    else:
        print_fields(line for line in report if line[1])
    if out:
        parts = [f"component_{index + 1}" for index in range(len(result.V))]
        U = csv_text(result.U, labels[0], parts if labels[0] else None)
        V = csv_text(result.V, parts if labels[1] else None, labels[1])
        write_files(
            {out / name: text for name, text in zip(FACTOR_FILES, (U, V, json_text(fields)), strict=True)}, force
        )
        if not as_json:
            click.echo(printable(f"Wrote {out}"))
