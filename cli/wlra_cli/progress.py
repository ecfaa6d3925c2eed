"""One line of live progress, on a terminal only."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from wlra_cli.output import rounded_down

if TYPE_CHECKING:
    from wlra.model.record import Progress

_REDRAW_SECONDS = 0.1
_ERASE = "\r\x1b[K"


@contextmanager
def live_progress() -> Iterator[Callable[["Progress"], None] | None]:
    """Yield the solver's `on_progress`. A thread draws, so the clock also runs during one long step."""
    if not sys.stderr.isatty():
        yield None
        return
    started, finished = time.perf_counter(), threading.Event()
    latest: Progress | None = None

    def remember(progress: "Progress") -> None:
        nonlocal latest
        latest = progress

    def draw() -> None:
        while not finished.wait(_REDRAW_SECONDS):
            line = progress_line(latest, time.perf_counter() - started)
            print(_ERASE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)

    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield remember
    finally:
        finished.set()
        painter.join()
        print(_ERASE, end="", file=sys.stderr, flush=True)


def progress_line(progress: "Progress | None", seconds: float) -> str:
    from wlra.model.certificate import relative_gap

    if progress is None:
        return f"{seconds:.1f} s  starting"
    gap = relative_gap(progress.cost, progress.lower_bound)
    return (
        f"{seconds:.1f} s  cost {progress.cost:.7g}  bound {rounded_down(progress.lower_bound, 7)}  "
        f"gap {gap:.1e}  nodes {progress.nodes:,}  {progress.stage}"
    )
