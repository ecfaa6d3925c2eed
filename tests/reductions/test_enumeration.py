import numpy as np
import pytest
from biclique_oracles import brute_force_edges, every_graph, seeded_graphs

from wlra.runtime.clock import Clock
from wlra_reductions.enumeration import largest_biclique
from wlra_reductions.generators import random_graph
from wlra_reductions.graph import Graph


def test_agrees_with_brute_force():
    for graph in [*every_graph(3), *seeded_graphs(150, 4, 11)]:
        biclique, complete = largest_biclique(graph)
        assert complete and biclique.edges == brute_force_edges(graph)
        assert graph.adjacency[np.ix_(biclique.left, biclique.right)].all()


def test_finishes_40_by_40_whatever_the_order_of_the_vertices():
    graph = random_graph(40, 40, 0.5, plant=(9, 8))
    found, again = largest_biclique(graph), largest_biclique(Graph.numbered(graph.adjacency.T[::-1]))
    assert found.complete and found.biclique.edges == again.biclique.edges >= 72


def test_an_expired_clock_claims_nothing():
    found = largest_biclique(random_graph(30, 30, 0.5), Clock(0))
    assert not found.complete and found.biclique.edges > 0


def test_a_false_biclique_is_rejected():
    with pytest.raises(ValueError, match="'1' and '2' are not joined"):
        Graph.numbered(np.eye(2, dtype=bool)).biclique([0], [0, 1])
