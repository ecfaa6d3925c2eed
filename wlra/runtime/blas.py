"""BLAS threads gain little at our sizes, lose much on a busy machine, and change the rounding."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the process, so the first thread to enter makes it, and the last to leave undoes it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
