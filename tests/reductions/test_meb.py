import math

import numpy as np
import pytest
from biclique_oracles import best_rank_one_fit, brute_force_edges, every_graph, seeded_graphs
from flint import arb, ctx

from wlra.errors import InputError
from wlra_reductions.enumeration import largest_biclique
from wlra_reductions.generators import random_graph
from wlra_reductions.graph import Graph
from wlra_reductions.meb import (
    biclique_instance,
    exact_penalty,
    most_biclique_edges,
    optimum_interval,
    round_factors,
    safe_penalty,
)


def test_the_interval_holds_and_rounding_recovers_a_largest_biclique():
    for graph in [*every_graph(3), *seeded_graphs(100)]:
        instance = biclique_instance(graph, largest=largest_biclique(graph).biclique)
        U, V, cost = best_rank_one_fit(instance)
        largest, origin = brute_force_edges(graph), instance.origin
        assert origin["opt_upper"] == graph.edges - largest
        assert origin["opt_upper"] - 1 < origin["opt_lower"] <= cost <= origin["opt_upper"] + 1e-9
        assert round_factors(graph, -3 * U, V / -3).edges == largest


@pytest.mark.parametrize("penalty", [1, 3, 40.5, 1000])
def test_the_interval_holds_at_small_penalties(penalty):
    for graph in seeded_graphs(40, 2, 5):
        lower, upper = optimum_interval(graph.edges - brute_force_edges(graph), penalty)
        assert lower <= best_rank_one_fit(biclique_instance(graph, penalty))[2] <= upper + 1e-9


def test_the_interval_is_rounded_outwards():
    with ctx.workprec(300):
        for left_out in range(1, 200):
            h = ((left_out + arb(left_out).sqrt()) / 7**9).sqrt()
            lower = optimum_interval(left_out, 7**9)[0]
            assert arb(lower) < left_out * (1 - h) ** 2 < arb(lower * (1 + 1e-15))


def test_the_safe_penalty_pins_the_edge_count():
    for graph in seeded_graphs(40):
        largest = brute_force_edges(graph)
        assert most_biclique_edges(graph, optimum_interval(graph.edges - largest, safe_penalty(graph))[0]) == largest


def test_the_edge_bound_is_exact_at_a_whole_number():
    graph = Graph.numbered(np.ones((40, 40), dtype=bool))
    assert most_biclique_edges(graph, 1.0) == 1599
    assert most_biclique_edges(graph, math.nextafter(1, 2)) == 1598


def test_the_default_penalty_is_exact_or_refused():
    assert exact_penalty(random_graph(3, 455, 0.5)) == 455**6
    graph = random_graph(3, 457, 0.5)
    with pytest.raises(InputError, match=f"--penalty {safe_penalty(graph)}"):
        exact_penalty(graph)
    assert safe_penalty(graph) < 457**6


@pytest.mark.parametrize("penalty", [0, 0.5, -1, math.nan, math.inf, 2**53 + 1, 10**400])
def test_bad_penalties_are_refused(penalty):
    with pytest.raises(InputError, match="penalty"):
        biclique_instance(random_graph(3, 3, 0.5), penalty)


def test_padding_keeps_the_optimum_and_the_distinct_columns():
    graph = random_graph(3, 4, 0.6, seed=1)
    plain, padded = biclique_instance(graph), biclique_instance(graph, pad_to=9)
    assert padded.W.shape == (9, 9) and len(set(padded.row_labels)) == 9
    assert len(np.unique(padded.W.T, axis=0)) == len(np.unique(plain.W.T, axis=0))
    U, V, cost = best_rank_one_fit(padded)
    assert cost == pytest.approx(best_rank_one_fit(plain)[2], rel=1e-9)
    assert round_factors(graph, U, V).edges == brute_force_edges(graph)
    with pytest.raises(InputError, match="cannot pad to 3"):
        biclique_instance(graph, pad_to=3)


def test_rounding_refuses_factors_of_another_shape():
    with pytest.raises(InputError, match="shapes"):
        round_factors(random_graph(3, 3, 0.5), np.ones((3, 2)), np.ones((2, 3)))
