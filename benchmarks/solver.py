"""The proving solver: beside SCIP, its scaling, its use of two cores, its bounds side by side, and its start-up.

python benchmarks/solver.py [peers] [scaling] [cores] [bounds] [startup] [--cap SECONDS]

With no section named, all run. Instances are generated; `peers` needs pyscipopt. Tables are printed as Markdown.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import wlra
from wlra.prove.subspace import prover
from wlra.prove.subspace import search as subspace
from wlra.runtime.executors import open_executor
from wlra_reductions import generators, meb

PEERS = """noise-4x4-k1 noise-4x10-k1 noise-6x6-k1 noise-4x50-k1 noise-4x4-k2
planted-4x10-k1 planted-6x6-k1 planted-4x50-k1 planted-4x4-k2 planted-4x10-k2"""
SCALING = {
    "n": [f"{family.format(n)}" for family in ("planted-8x{}-k2", "missing-6x{}-k2") for n in (200, 2000, 20000)],
    "m": [f"noise-{m}x10-k1" for m in (3, 4, 5, 6, 7)] + [f"missing-{m}x200-k1" for m in (10, 30, 100, 200)],
    "k": [f"planted-300x300-k{k}" for k in (1, 5, 20)] + [f"missing-8x200-k{k}" for k in (1, 2, 3)],
    "r": [f"blocks{r}-1000x1000-k1" for r in (2, 3, 4, 5)],
}
LONG_SEARCH = "noise-7x100-k1"


def timed(instance, repeats=1, **options):
    """The result and the median wall time, which includes the check."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = wlra.solve(instance.A, weights=instance.W, rank=instance.k, **options)
        times.append(time.perf_counter() - started)
    return result, statistics.median(times)


def row(*cells):
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def peers(cap):
    from scip_models import MODELS, seconds_to_close

    header("instance", "wlra, s", *(f"SCIP {name}, s" for name in MODELS), "times faster")
    instances = {name: generators.by_name(name) for name in PEERS.split()}
    ours = {name: timed(instance, 5, workers=1) for name, instance in instances.items()}
    assert all(result.status == "optimal" for result, _ in ours.values())
    ratios = []
    with open_executor() as pool:  # SCIP is timed in CPU seconds, so its runs may share the machine.
        runs = {
            name: [pool.submit(seconds_to_close, it.A, it.W, it.k, ours[name][0].cost, model, cap) for model in MODELS]
            for name, it in instances.items()
        }
        for name, (_, seconds) in ours.items():
            theirs = [run.result() for run in runs[name]]
            ratios.append(min(spent or cap for spent in theirs) / seconds)
            row(name, seconds, *(spent or f"> {cap:g}" for spent in theirs), round(ratios[-1]))
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.0f}, least {min(ratios):.1f}")


def scaling(cap):
    header("varies", "instance", "status", "method", "nodes", "solve, s", "verify, s")
    for parameter, names in SCALING.items():
        for name in names:
            instance = generators.by_name(name)
            result, seconds = timed(instance, 3, workers=1, time_limit=cap)
            started = time.perf_counter()
            wlra.verify(instance.A, result.certificate, weights=instance.W)
            row(parameter, name, result.status, result.method, result.nodes, seconds, time.perf_counter() - started)


def cores(cap):
    header("instance", "workers", "status", "nodes", "seconds")
    times = {1: [], 2: []}
    for workers in (1, 2) * 2:
        result, seconds = timed(generators.by_name(LONG_SEARCH), workers=workers, time_limit=10 * cap)
        times[workers].append(seconds)
        row(LONG_SEARCH, workers, result.status, result.nodes, seconds)
    print(f"\nTwo workers are {min(times[1]) / min(times[2]):.2f} times faster, taking the quicker run of each")


def bounds(cap):
    """Each way to bound a box, alone in a tree."""
    kinds, limit = ("aligned", "axes", "dual"), cap / 6
    instances = {name: generators.by_name(name) for name in ("missing-8x100-k2", "noise-7x10-k1", "noise-4x10-k2")}
    instances["biclique 8x8"] = meb.biclique_instance(generators.random_graph(8, 8, 0.6))
    header("instance", *(f"{kind}: nodes, s" for kind in kinds))
    for name, instance in instances.items():
        cells = []
        for kind in kinds:
            with (
                mock.patch.object(subspace, "bounds_available", lambda *_, kind=kind: [kind]),
                mock.patch.object(
                    subspace.SubspaceSearch, "_choose_bound", lambda self, _: vars(self).update(_chosen=1)
                ),
                mock.patch.object(prover, "shrink_caps"),
            ):
                result, seconds = timed(instance, method="subspace", workers=1, time_limit=limit)
            cells.append(f"{result.nodes}, {seconds:.2g}" if result.status == "optimal" else f"> {limit:g} s")
        row(name, *cells)


def startup(_):
    header("whole process", "median of 5, s")
    with tempfile.TemporaryDirectory() as folder:
        values, weights = Path(folder, "A.csv"), Path(folder, "W.csv")
        values.write_text("-59,11,59\n11,59,-59\n59,-59,11\n")
        weights.write_text("9,6,1\n6,1,9\n1,9,6\n")
        solve = ["solve", values, "--inverse-variance", weights, "--rank", "1"]
        for name, arguments in (("wlra --help", ["--help"]), ("wlra solve, 3 x 3 with a tree", solve)):
            times = []
            for _ in range(5):
                started = time.perf_counter()
                subprocess.run([Path(sys.executable).with_name("wlra"), *arguments], check=True, capture_output=True)
                times.append(time.perf_counter() - started)
            row(name, statistics.median(times))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (peers, scaling, cores, bounds, startup)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*")
    parser.add_argument("--cap", type=float, default=60.0, help="seconds allowed to each solver on each instance")
    chosen = parser.parse_args()
    for warm_up in ("noise-3x4-k1", "noise-4x4-k2", "missing-5x20-k2", "blocks2-40x40-k1", "planted-9x9-k2"):
        timed(generators.by_name(warm_up))
    for section in chosen.sections or sections:
        sections[section](chosen.cap)
