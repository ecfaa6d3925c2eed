"""Printing and writing, shared by the commands."""

from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from pathlib import Path
from typing import Any

import click

force_option = click.option("--force", is_flag=True, help="Replace earlier output.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the report.")


class BadInput(click.ClickException):
    """Shown as one line, with exit code 2."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(" ".join(message.splitlines())))


def printable(text: str) -> str:
    """Escape control characters, so that a label cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def print_json(fields: Mapping[str, Any]) -> None:
    """Print strict JSON: numpy values become plain ones, and NaN or infinity becomes null."""
    from wlra.files.writing import json_text

    click.echo(json_text(fields), nl=False)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print a report of names and values in two columns."""
    lines = list(fields)
    width = max(len(name) for name, _ in lines)
    for name, value in lines:
        click.echo(f"{name:<{width}}  {printable(str(value))}")


def rounded_down(bound: float, digits: int = 10) -> str:
    """Spell a lower bound so that the printed number is one too."""
    return _rounded(bound, digits, ROUND_FLOOR)


def rounded_up(bound: float, digits: int = 10) -> str:
    """Spell an upper bound so that the printed number is one too."""
    return _rounded(bound, digits, ROUND_CEILING)


def _rounded(number: float, digits: int, rounding: str) -> str:
    return f"{float(Context(prec=digits, rounding=rounding).create_decimal(float(number))):.{digits}g}"


def check_writable(paths: Iterable[Path], force: bool = False) -> None:
    """Refuse now what `write_files` would refuse, so that no long run is wasted."""
    from wlra.files import writing

    writing.check_writable(paths, force)


def write_files(contents: Mapping[Path, str | bytes], force: bool = False) -> None:
    """Write each file whole or not at all, making folders as needed. Replace nothing without `force`."""
    from wlra.files import writing

    writing.write_files(contents, force)


def write_file(path: Path, content: str | bytes, force: bool = False) -> None:
    write_files({path: content}, force)
