import csv
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from wlra.model.problem import Problem
from wlra.model.settings import METHODS
from wlra.runtime import executors
from wlra_cli.comparison import sweep
from wlra_cli.comparison.landscape import costs_at, direction_of, from_disc, has_landscape, to_disc
from wlra_cli.comparison.plots import comparison_figure
from wlra_cli.comparison.rows import Study
from wlra_cli.comparison.runs import Outcome, Run
from wlra_cli.comparison.tables import csv_table, latex_table, text_table
from wlra_cli.main import main
from wlra_reductions.generators import by_name


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("trap.npz", A=[[1, 2], [3, 4], [5, 7]], W=[[1, 5], [1, 1], [3, 1]], k=1)
    np.savez("exact.npz", A=[[1, 2], [2, 4]], W=[[1, 3], [2, 1]], k=1)
    Path("holes.npz").write_bytes(by_name("missing-3x12-k1").to_npz())


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(executors, "open_executor", lambda workers, scheduler: ThreadPoolExecutor(1))


def compare(line, exit_code=0):
    result = CliRunner().invoke(main, ["compare", *line.split(), "--json"])
    assert result.exit_code == exit_code, result.output
    return {(row["instance"], row["method"]): row for row in json.loads(result.stdout)}


def test_a_sweep_in_worker_processes():
    rows = compare("trap.npz --starts 120 --workers 1 --out tables")
    assert [method for _, method in rows] == ["svd", "als", "varpro", "auto"]
    als, svd, auto = (rows["trap", method] for method in ("als", "svd", "auto"))
    assert als["starts"] == 120 and 0.2 < als["success_rate"] < 0.9
    assert als["cost"] == pytest.approx(0.191378, rel=1e-5) and 1 <= als["ratio"] <= 1.0001
    assert svd["cost"] > auto["cost"] and svd["success_rate"] == 0
    assert auto["status"] == "optimal" and auto["lower_bound"] == als["lower_bound"]
    assert json.loads(Path("tables/compare.json").read_text()) == list(rows.values())
    saved = csv.DictReader(Path("tables/compare.csv").read_text().splitlines())
    assert [float(row["cost"]) for row in saved] == [row["cost"] for row in rows.values()]


def test_a_dask_cluster_gives_the_same_costs(monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, scheduler_kwargs=quiet, **local) as cluster:
        remote = compare(f"trap.npz --starts 60 --scheduler {cluster.scheduler_address}")
    monkeypatch.setattr(executors, "open_executor", lambda workers, scheduler: ThreadPoolExecutor(2))
    for key, row in compare("trap.npz --starts 60").items():
        assert (row["cost"], row["success_rate"]) == (remote[key]["cost"], remote[key]["success_rate"])


def test_a_refusal_or_a_crash_does_not_end_the_sweep(in_process, monkeypatch):
    def crashing(problem, method, settings, run=sweep.run):
        return 1 / 0 if method == "varpro" else run(problem, method, settings)

    monkeypatch.setattr(sweep, "run", crashing)
    rows = compare("holes.npz --methods exact,varpro,als --rank 4 --starts 3")
    assert rows["holes", "varpro"]["status"] == "failed" and "ZeroDivisionError" in rows["holes", "varpro"]["note"]
    assert rows["holes", "als"]["starts"] == 3
    Path("big.npz").write_bytes(by_name("planted-8x8-k1").to_npz())
    refused = compare("big.npz --methods exact,svd")["big", "exact"]
    assert refused["status"] == "refused" and refused["note"] and refused["cost"] is None


def test_an_interrupted_sweep_keeps_its_finished_rows(in_process, monkeypatch):
    def first_two(futures, as_completed=sweep.as_completed):
        for future in list(futures)[:2]:
            yield from as_completed([future])
        raise KeyboardInterrupt

    monkeypatch.setattr(sweep, "as_completed", first_two)
    rows = compare("trap.npz exact.npz --starts 3 --out tables", exit_code=130)
    assert list(rows) == [("trap", "svd"), ("trap", "auto")]
    assert len(json.loads(Path("tables/compare.json").read_text())) == 2


def test_exact_fits_and_the_figure(in_process):
    rows = compare("exact.npz holes.npz --starts 5 --plot costs.png")
    assert rows["exact", "varpro"]["success_rate"] > 0 and rows["exact", "varpro"]["ratio"] is None
    picture = imread("costs.png")
    assert picture[: len(picture) // 2].std() > 0.05 < picture[len(picture) // 2 :].std()


def test_the_names_of_many_methods_do_not_collide():
    methods = ["svd", *METHODS]
    runs = {method: Run([Outcome(4, 1, None)] * 50) for method in methods}
    figure = comparison_figure([Study("noise", by_name("noise-4x4-k1").problem(), 1e-4, runs)], methods)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert len(boxes) == len(methods) and not any(left.overlaps(right) for left, right in pairwise(boxes))


def test_without_a_proof_no_start_is_said_to_reach_the_optimum():
    runs = {"auto": Run([Outcome(4, 1, None)], "time_limit", 2), "als": Run([Outcome(c, 1, None) for c in (4, 5, 9)])}
    row = Study("=a_1&b", by_name("noise-4x4-k1").problem(), 1e-4, runs).row("als")
    assert (row.success_rate, row.best_known_rate, row.median_cost, row.ratio) == (None, 1 / 3, 5, 2)
    assert "33%*" in text_table([row]) and r"=a\_1\&b" in latex_table([row]) and "\n'=a_1" in csv_table([row])


@pytest.mark.parametrize("name", ["noise-2x5-k1", "missing-3x9-k1", "missing-9x3-k2", "noise-3x3-k2"])
def test_the_landscape_is_the_least_squares_cost(name):
    instance, random = by_name(name), np.random.default_rng(0)
    A, W = (instance.A, instance.W) if len(instance.A) <= 3 else (instance.A.T, instance.W.T)
    problem = Problem.from_arrays(A, W, rank=instance.k)
    U = random.standard_normal((len(A), instance.k))
    V = np.array([np.linalg.lstsq(w[:, None] * U, w * a)[0] for a, w in zip(A.T, W.T, strict=True)]).T
    direction = direction_of(problem, U, V)[None]
    assert costs_at(instance.problem(), direction)[0] == pytest.approx(((W * (A - U @ V)) ** 2).sum())
    assert len(A) == 2 or from_disc(to_disc(direction)) == pytest.approx(direction)
    assert not has_landscape(by_name("noise-4x4-k1").problem())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trap.npz --methods magic", "unknown method"),
        ("trap.npz --methods als varpro", "with commas"),
        ("trap.npz --plot x.bmp", "must end in"),
        ("trap.npz absent.npz", "absent.npz"),
        ("trap.npz --workers 0", "at least 1"),
        ("trap.npz --out earlier", "already exists"),
    ],
)
def test_bad_input_is_refused_before_any_work(line, message):
    Path("earlier").mkdir()
    Path("earlier/compare.csv").write_text("kept")
    result = CliRunner().invoke(main, ["compare", *line.split()])
    assert result.exit_code == 2 and message in result.stderr and "Running" not in result.stderr
    assert Path("earlier/compare.csv").read_text() == "kept"
