"""Nothing can stop one long call to FLINT but the end of its process."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import Any, TypeVar

from loky import ProcessPoolExecutor

from polysys import Deadline

Answer = TypeVar("Answer")


def apart(call: Callable[..., Answer], *arguments: Any, deadline: Deadline) -> Answer:
    """Makes the call in a process of its own. FLINT's polynomials and balls do not pickle, so pass integers."""
    pool = ProcessPoolExecutor(1)
    try:
        future = pool.submit(call, *arguments)
        while not wait([future], 0.05).done:
            deadline.check()
        answer: Answer = future.result()
        return answer
    finally:
        pool.shutdown(kill_workers=True)
