import itertools

import numpy as np
import pytest

from wlra.errors import InputError
from wlra.runtime.clock import Clock
from wlra_reductions import sat
from wlra_reductions.dimacs import format_dimacs, parse_dimacs


def assignments(variables):
    return np.array(list(itertools.product([False, True], repeat=variables)))


@pytest.mark.parametrize("clauses", [1, 15, 16, 61, 400])
def test_a_planted_formula_meets_the_pigeonhole_bound(clauses):
    formula = sat.random_formula(7, clauses, planted=True)
    truth = formula.truth_values(formula.planted)
    pattern = sat.commonest_pattern(formula, formula.planted)
    chosen = np.flatnonzero((truth == [bit == "1" for bit in pattern]).all(axis=1))
    assert truth.any(axis=1).all()
    assert sat.pattern_graph(formula, pattern).biclique(chosen, chosen).edges >= sat.pigeonhole_edges(formula)
    assert sat.pigeonhole_edges(formula) == int(np.ceil(clauses / 15)) ** 2


def test_the_search_over_patterns_needs_no_assignment():
    formula = parse_dimacs(format_dimacs(sat.random_formula(5, 46, planted=True)))
    pattern, found = sat.best_pattern(formula, Clock())
    assert pattern in sat.PATTERNS and found.complete and found.biclique.edges >= 16


@pytest.mark.parametrize(
    "formula", [sat.random_formula(6, 25), parse_dimacs("p cnf 3 4\n1 -1 2 3 0\n1 2 0\n-2 0\n3 -1 2 0")]
)
def test_clauses_are_joined_when_one_assignment_shows_the_pattern_in_both(formula):
    truths = np.array([formula.truth_values(assignment) for assignment in assignments(formula.variables)])
    for pattern in sat.PATTERNS:
        shows = (truths == [bit == "1" for bit in pattern]).all(axis=2)
        assert np.array_equal(sat.pattern_graph(formula, pattern).adjacency, shows.T @ shows)


def test_a_dense_random_formula_is_unsatisfiable():
    formula = sat.random_formula(5, 400)
    assert not any(formula.truth_values(assignment).any(axis=1).all() for assignment in assignments(5))
    assert all(len(set(clause)) == 4 for clause in np.abs(formula.clauses))


def test_dimacs_round_trip():
    formula = sat.random_formula(9, 20, planted=True)
    assert np.array_equal(parse_dimacs(format_dimacs(formula)).clauses, formula.clauses)


def test_satlib_layout():
    formula = parse_dimacs("c a comment\r\np cnf 4  2 \r\n 1 -2\r\n3 4 0 -1 2 3 0\r\n%\r\n0\r\n\r\n")
    assert formula.clauses.tolist() == [[1, -2, 3, 4], [-1, 2, 3, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line 'p cnf"),
        ("1 2 3 4 0", "line 1: expected"),
        ("p cnf 99999999999 1", "line 1: the limit"),
        ("p cnf 4 1\n1 2 x 0", "line 2: 'x'"),
        ("p cnf 4 1\n1 2 5 0", "line 2: literal 5"),
        ("p cnf 5 1\n1 2 3 4 5 0", "line 2: a clause has more"),
        ("p cnf 4 2\n1 0\n0", "line 3: a clause has no literal"),
        ("p cnf 4 1\n1 2", "line 2: the last clause"),
        ("p cnf 4 2\n1 2 0", "line 2: the file ends"),
        ("p cnf 4 1\n1 0\n%\n2 0", "line 4: only a lone 0"),
    ],
)
def test_malformed_dimacs_names_the_line(text, message):
    with pytest.raises(InputError, match=message):
        parse_dimacs(text)


def test_every_truncation_is_refused():
    text = format_dimacs(sat.random_formula(12, 5)).rstrip()
    for length in range(len(text)):
        with pytest.raises(InputError):
            parse_dimacs(text[:length])
