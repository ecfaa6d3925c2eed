"""Whether solves stop on time: python benchmarks/stopping.py [CASE ...]

Each case runs in a fresh process: once to its limit, and once for each signal, sent part of the way to that limit.
A solve may take its limit plus 10% plus a second, and 2 s to answer a signal. Times include validating the arrays.
On a busy machine, read the processor times.
"""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
from printing import header, peak_gigabytes, row

# Rows, columns, rank, share missing, noise, method, limit.
CASES = {
    "tree": (8, 50, 2, 0.1, 3.0, "auto", 5),
    "forms": (12, 200, 4, 0.1, 1.0, "auto", 5),
    "blocks": (300, 40, 3, 0.2, 6.0, "auto", 5),
    "rank-200": (1000, 1000, 200, 0.0, 0.3, "auto", 2),
    "rank-500": (1000, 1000, 500, 0.0, 0.3, "auto", 2),
    "rank-200-holes": (1000, 1000, 200, 0.2, 0.3, "auto", 10),
    "rank-200-als": (1000, 1000, 200, 0.2, 0.3, "als", 2),
    "rank-100-sparse": (2000, 2000, 100, 0.9, 0.3, "auto", 5),
    "spectral": (2000, 2000, 5, 0.0, 10.0, "spectral", 10),
    "long": (8, 1_000_000, 2, 0.1, 1.0, "auto", 10),
    "largest": (5000, 5000, 3, 0.0, 1.0, "auto", 10),
    "largest-holes": (5000, 5000, 10, 0.2, 1.0, "auto", 20),
    "largest-rank-500": (5000, 5000, 500, 0.0, 1.0, "auto", 20),
}
SIGNALS = {signal.SIGINT: 0.45, signal.SIGTERM: 0.75}


def planted(m: int, n: int, k: int, missing: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    W = 5 ** rng.random((m, n))
    A = rng.standard_normal((m, k)) @ rng.standard_normal((k, n)) + noise * rng.standard_normal((m, n)) / W
    return A, W * (rng.random((m, n)) >= missing)


def solve(name: str) -> None:
    import wlra

    m, n, k, missing, noise, method, limit = CASES[name]
    for rank in (1, 2):  # Compilation is not charged to the limit, so keep it out of the measurement.
        wlra.solve(*planted(5, 12, rank, 0.1, 3.0), rank=rank, time_limit=1)
    A, W = planted(m, n, k, missing, noise)
    total = np.square(W * A).sum()
    print(json.dumps([time.monotonic(), time.process_time()]), flush=True)
    try:
        result = wlra.solve(A, W, rank=k, method=method, time_limit=limit)
        outcome = f"{result.status}, at {result.cost / total:.2g} of the cost of a fit of 0"
    except KeyboardInterrupt:
        outcome = "stopped before the search"
    print(json.dumps([time.monotonic(), time.process_time(), outcome, peak_gigabytes()]), flush=True)
    os._exit(0)


def measure(name: str, number: signal.Signals | None) -> bool:
    m, n, k, *_, limit = CASES[name]
    allowed = 1.1 * limit + 1
    with subprocess.Popen([sys.executable, __file__, "--solve", name], stdout=subprocess.PIPE, text=True) as child:
        since = json.loads(child.stdout.readline())
        if number:
            time.sleep(SIGNALS[number] * limit)
            since, allowed = [time.monotonic(), sum(psutil.Process(child.pid).cpu_times()[:2])], 2
            child.send_signal(number)
        *ended, outcome, memory = json.loads(child.stdout.readline() or '[0, 0, "stopped before the search", 0]')
    if 0 < ended[0] < since[0]:
        return True  # The solve was over before the signal, so there is nothing to measure.
    seconds, processor = np.maximum(np.subtract(ended, since), 0)
    stop, verdict = number.name if number else f"limit of {limit} s", "yes" if seconds <= allowed else "NO"
    row(name, f"{m} x {n}", k, stop, f"{seconds:.2f}", f"{processor:.2f}", verdict, f"{memory:.1f}", outcome)
    return bool(seconds <= allowed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--solve"]:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell turns it off for jobs in the background.
        solve(sys.argv[2])
    names = sys.argv[1:] or CASES
    if unknown := set(names) - set(CASES):
        sys.exit(f"no case is called {min(unknown)}; there are {', '.join(CASES)}")
    header("case", "shape", "k", "stopped by", "seconds", "CPU s", "on time", "peak GB", "outcome")
    on_time = [measure(name, number) for name in names for number in (None, *SIGNALS)]
    sys.exit(not all(on_time))
