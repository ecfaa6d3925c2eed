"""When a verifier must stop."""

import math
import time
from collections.abc import Callable


class OutOfTime(Exception):
    """Raised by `Deadline.check`. A verifier turns it into the answer unknown."""


class Deadline:
    """A time limit, which `stop` may cut short."""

    def __init__(self, seconds: float = math.inf, stop: Callable[[], bool] = lambda: False) -> None:
        self._ends = time.perf_counter() + seconds
        self._stop = stop

    @property
    def remaining(self) -> float:
        return 0.0 if self._stop() else max(0.0, self._ends - time.perf_counter())

    def check(self) -> None:
        if time.perf_counter() >= self._ends or self._stop():
            raise OutOfTime

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.remaining), self._stop)


NEVER = Deadline()
