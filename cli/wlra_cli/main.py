"""The `wlra` command group. Command modules import the solver inside their functions, to keep `--help` quick."""

import click


@click.group()
def main() -> None:
    """Weighted low-rank approximation, with proof."""
