"""BLAS threads gain little at our sizes, lose much on a busy machine, and change the rounding."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_lock, _held, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Some libraries have a limit for each thread. The others' is held from the first entry to the last exit."""
    global _users
    own = ExitStack()
    with _lock:
        own.enter_context(_libraries().limit(limits=1, user_api="blas"))
        is_first, _users = not _users, _users + 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            own.close()
            if not _users:
                _held.close()
            elif is_first:
                _held.enter_context(_limit_for_process())


@contextmanager
def _limit_for_process() -> Iterator[None]:
    """Only the thread that set such a limit can lift it, so it gets a thread of its own."""
    libraries, is_set, is_over = _libraries(), threading.Event(), threading.Event()

    def hold() -> None:
        try:
            with libraries.limit(limits=1, user_api="blas"):
                is_set.set()
                is_over.wait()
        finally:
            is_set.set()

    keeper = threading.Thread(target=hold, daemon=True)
    try:
        keeper.start()
        is_set.wait()
        yield
    finally:
        is_over.set()
        keeper.join()
