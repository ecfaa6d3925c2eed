import numpy as np
import pytest

from wlra.model.inputs import as_problem
from wlra.model.settings import Settings
from wlra.tasks.ranks import best_rank, scan_ranks

LOCAL = Settings(method="varpro", starts=2)


def planted(offset=0.0):
    rng = np.random.default_rng(0)
    sigma = rng.uniform(0.05, 0.1, (40, 15))
    A = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 15)) + sigma * rng.normal(size=sigma.shape)
    return as_problem(A + offset * rng.normal(size=15), rank=1, sigma=sigma)


def test_held_out_error_finds_the_planted_rank_though_the_cost_keeps_falling():
    trials = scan_ranks(planted(), range(1, 4), LOCAL)
    assert trials[0].result.cost > trials[1].result.cost > trials[2].result.cost
    assert best_rank(trials) == 2
    assert trials[1].held_out.rms == pytest.approx(1.2, abs=0.2)
    assert len({trial.held_out.cells for trial in trials}) == 1


def test_centring_spends_no_rank_on_the_means():
    assert scan_ranks(planted(offset=10), [2], LOCAL)[0].held_out.rms > 5
    assert scan_ranks(planted(offset=10), [2], LOCAL, center=True)[0].held_out.rms < 3


def test_a_rank_that_can_spare_no_cell_has_no_held_out_error():
    problem = as_problem(np.random.default_rng(0).normal(size=(30, 2)), rank=1)
    trials = scan_ranks(problem, [1, 2], LOCAL)
    assert [trial.held_out is None for trial in trials] == [False, True]
    assert best_rank(trials) is None
