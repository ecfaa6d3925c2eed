import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse
from scipy.io import mmwrite
from scipy.spatial.distance import cdist

from wlra_cli.main import main


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copy(Path(__file__).parents[2] / "examples" / "us_cities.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


def run(line, code=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def test_locate_writes_the_map_and_keeps_earlier_output():
    assert "fixed by the pairs" in run("locate us_cities.csv --dim 2 --plot map.svg")
    points = np.loadtxt("points.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert np.linalg.norm(points[4] - points[6]) == pytest.approx(2451, rel=0.01)
    assert "Washington DC" in Path("map.svg").read_text()
    assert "--force" in run("locate us_cities.csv --dim 2", 2)
    run("locate us_cities.csv --dim 2 --flip y --force")
    assert (np.loadtxt("points.csv", delimiter=",", skiprows=1, usecols=(1, 2)) == points * [1, -1]).all()


def test_locate_names_a_loose_point_and_leaves_its_pair_empty():
    Path("d.csv").write_text(",a,b,c,=d\na,0,3,4,5\nb,3,0,5,4\nc,4,5,0,\n=d,5,4,,0\n")
    report = json.loads(run("locate d.csv --dim 2 --json --out fit"))
    assert (report["fixed"], report["loose"]) == (False, ["c", "=d"])
    last = Path("fit/distances.csv").read_text().splitlines()[-1].split(",")
    assert (last[0], last[3]) == ("'=d", "")


def test_locate_matches_error_bars_by_name_and_blames_the_right_file():
    Path("d.txt").write_text("a\nb 1\nc 5 1\n")
    Path("s.txt").write_text("c\nb 1\na 1000 1\n")
    report = json.loads(run("locate d.txt --dim 1 --sigma s.txt --json"))
    assert report["cost"] == pytest.approx(9e-6, rel=1e-4)
    Path("s.txt").write_text("c\nb 1\na -2 1\n")
    assert "s.txt: the sigma at row 'a', column 'c' is -2" in run("locate d.txt --dim 1 --sigma s.txt --force", 2)


def test_psd_estimates_the_cost_of_the_factors_it_writes():
    X = np.random.default_rng(0).normal(size=(800, 2))
    np.savetxt("x.csv", X, delimiter=",")
    report = json.loads(run("psd x.csv --rank 2 --bandwidth 1 --json --out fit"))
    U, V = (np.loadtxt(f"fit/{name}.csv", delimiter=",") for name in "UV")
    cost = ((np.exp(-cdist(X, X, "sqeuclidean") / 2) - U @ V) ** 2).sum()
    assert abs(report["cost_estimate"] - cost) < 3 * report["cost_standard_error"]
    assert report["entries_read"] < 800**2 / 2
    assert "probabilistic" in run("psd x.csv --rank 2")


def test_psd_names_a_missing_coordinate():
    Path("x.csv").write_text("a,b\n1.5,2\n3.5,\n")
    assert "row 2, column 'b' is missing" in run("psd x.csv --rank 1", 2)


@pytest.mark.parametrize("sketch", ["", "--sketch countsketch"])
def test_solve_reaches_the_sparse_method_without_going_dense(sketch):
    n = 20_000
    mmwrite("a.mtx", sparse.diags_array(np.r_[9.0, 5.0, np.full(n - 2, 0.01)]))
    np.save("r.npy", np.r_[0.1, np.ones(n - 1)][:, None])
    assert "--absent zero" in run("solve a.mtx --rank 1 --method sparse", 2)
    report = json.loads(run(f"solve a.mtx --rank 1 --method sparse --absent zero --row-weights r.npy --json {sketch}"))
    assert report["cost"] == pytest.approx(0.81 + (n - 2) * 1e-4, rel=0.1)
    assert (report["status"], report["lower_bound"]) == ("unproved", 0)


def test_options_of_the_wrong_method_are_refused():
    assert "--row-weights" in run("solve us_cities.csv --rank 1 --method sparse --sigma us_cities.csv", 2)
    assert "--method sparse" in run("solve us_cities.csv --rank 1 --row-weights us_cities.csv", 2)
