"""The `wlra` command group. Command modules import the solver inside their functions, to keep `--help` quick."""

import atexit
import gc
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click

from wlra_cli.output import BadInput

COMMANDS = (
    "solve",
    "impute",
    "predict",
    "verify",
    "export",
    "inspect",
    "judge",
    "compare",
    "generate",
    "system",
    "decide",
    "biclique",
    "psd",
    "locate",
)


class Commands(click.Group):
    """Loads each command on demand, and turns bad input into one line and exit code 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in COMMANDS if find_spec(f"wlra_cli.commands.{name}")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"wlra_cli.commands.{cmd_name}").command if cmd_name in self.list_commands(ctx) else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.BadParameter as error:
            raise BadInput(error.format_message()) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise BadInput(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from None
        except ValueError as error:
            from wlra.errors import InputError

            if not isinstance(error, InputError):
                raise
            raise BadInput(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="wlra")
def main() -> None:
    """Weighted low-rank approximation, with proof.

    \b
    Start with:  wlra solve TABLE.csv --sigma ERRORS.csv --rank 2
    Exit codes:  0 answered, 1 certificate rejected, 2 bad input
    """
    # Importing numba and scipy makes many objects and no garbage. Scanning them takes a fifth of a small solve.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
