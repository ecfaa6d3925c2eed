"""FLINT's precision is one number for the whole process, so threads take turns at it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import ctx

_TURN = threading.RLock()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """Use this in place of `ctx.workprec`, whose restorations can cross between threads."""
    with _TURN, ctx.workprec(bits):
        yield
