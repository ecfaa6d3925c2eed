"""When to stop: the time limit, and the first Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Long loops poll `expired`, and hand back their best so far."""

    def __init__(self, seconds: float = math.inf, interrupt: threading.Event | None = None) -> None:
        self._started = time.perf_counter()
        self._seconds = seconds
        self._interrupt = interrupt or threading.Event()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self._seconds - self.elapsed)

    @property
    def interrupted(self) -> bool:
        return self._interrupt.is_set()

    @property
    def expired(self) -> bool:
        return self.remaining == 0

    def share(self, fraction: float) -> "Clock":
        """A clock for one stage, holding that fraction of the time left."""
        return Clock(self.remaining * fraction, self._interrupt)

    def limited(self, seconds: float) -> "Clock":
        """A clock that expires after so many seconds, or with this one."""
        return Clock(min(seconds, self.remaining), self._interrupt)

    @contextmanager
    def catching_interrupt(self) -> Iterator[None]:
        """Let the first Ctrl-C expire this clock; a second one raises KeyboardInterrupt as usual."""
        ours = threading.current_thread() is threading.main_thread()
        if not ours or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return

        def on_first(*_: object) -> None:
            self._interrupt.set()
            signal.signal(signal.SIGINT, signal.default_int_handler)

        signal.signal(signal.SIGINT, on_first)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
