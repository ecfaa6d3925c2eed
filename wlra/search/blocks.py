"""Bounds for instances that no search can close: sums over strips and blocks."""

from collections.abc import Callable

from wlra.clock import Clock
from wlra.search.task import Task


def prove_by_blocks(task: Task, clock: Clock, prove: Callable[[Task], None]) -> None:
    pass
