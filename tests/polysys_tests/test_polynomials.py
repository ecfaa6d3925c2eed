import random
from fractions import Fraction

import pytest
import sympy
from flint import arb, fmpq, fmpz_poly
from random_systems import random_polynomial

from polysys import Circuit, System, TooLarge, add_fractions, constraint, product, separation_bits, total, variable
from polysys.algebraic import real_roots, sign_at
from polysys.symbolic import from_sympy, to_latex, to_sympy

x, y = variable("x"), variable("y")
X, Y = sympy.symbols("x y")


@pytest.mark.parametrize("seed", range(20))
def test_values_gradients_and_measures_match_sympy(seed):
    ours, twin = random_polynomial(random.Random(seed), 4)
    circuit, point = Circuit([ours]), {"x": fmpq(2, 3), "y": fmpq(-5, 7)}
    at = {X: sympy.Rational(2, 3), Y: sympy.Rational(-5, 7)}
    values = circuit.values(point)
    gradient = circuit.gradient(ours, values, fmpq)
    assert str(values[ours]) == str(twin.subs(at))
    assert [str(gradient.get(name, 0)) for name in "xy"] == [str(twin.diff(symbol).subs(at)) for symbol in (X, Y)]
    system, expanded = System([constraint(ours, "<")]), sympy.Poly(twin, X, Y)
    assert system.degree == expanded.total_degree()
    assert system.bit_size == int(expanded.max_norm()).bit_length()
    denominator, cleared = sympy.Poly((twin / 3 + sympy.Rational(1, 5)) ** 2 / 7, X, Y).clear_denoms()
    (height,) = Circuit([(ours * fmpq(1, 3) + fmpq(1, 5)) ** 2 * fmpq(1, 7)]).heights()
    assert 2**height >= max(denominator, cleared.l1_norm())


def test_a_large_system_is_measured_and_evaluated_unexpanded():
    unknowns = [variable(f"x{i}") for i in range(2000)]
    system = System([constraint(product(total([v, 1, unknowns[0]]) for v in unknowns), "=", 1)])
    assert (len(system.variables), system.degree, len(system.constraints)) == (2000, 2000, 1)
    assert system.bit_size >= 1000 * 3 // 2
    assert system.holds_at(dict.fromkeys(system.variables, fmpq(-1)))
    with pytest.raises(TooLarge):
        system.circuit.expanded()
    with pytest.raises(TooLarge):
        to_latex(System([constraint(add_fractions([(v, v + 1) for v in unknowns])[0], "<")]))


def test_a_ball_centred_on_zero_can_be_raised():
    assert Circuit([x**2]).evaluate({"x": arb(0, 1)}, arb)[0] < 2


def test_floats_are_not_taken_for_rationals():
    with pytest.raises(AttributeError):
        x * 0.1
    with pytest.raises(ValueError, match="Rational"):
        from_sympy([0.1 * X < 1])


def test_signs_at_algebraic_points_are_exact():
    two, three, six = (real_roots(fmpz_poly([-n, 0, 1]))[1] for n in (2, 3, 6))
    point, z = {"x": two, "y": three, "z": six}, variable("z")
    assert sign_at(x * y - z, point) == 0
    assert sign_at(x * y - z + Fraction(1, 10**200), point) == 1
    assert sign_at((x + y) ** 2 - 5 - 2 * z - Fraction(1, 10**200), point) == -1


def test_roots_of_different_factors_are_ordered_however_close():
    just_above = fmpz_poly([-(2 * 10**60 + 1), 0, 10**60])
    roots = real_roots(just_above * fmpz_poly([-2, 0, 1]))
    assert [root.polynomial == just_above for root in roots] == [True, False, False, True]


def test_clearing_denominators_keeps_the_solutions():
    condition = 1 / (X - 1) + Y / X <= 2
    system = from_sympy([condition])
    for a in range(-3, 4):
        for b in range(-3, 4):
            expected = a not in (0, 1) and bool(condition.subs({X: a, Y: b}))
            assert system.holds_at({"x": fmpq(a), "y": fmpq(b)}) == expected


def test_distinct_sympy_symbols_of_one_name_stay_apart():
    first, second, taken = sympy.Dummy("x"), sympy.Dummy("x"), sympy.Symbol("x_2")
    system = from_sympy([sympy.Eq(symbol, at) for at, symbol in enumerate([X, first, second, taken])])
    assert system.holds_at({"x": fmpq(0), "x_3": fmpq(1), "x_4": fmpq(2), "x_2": fmpq(3)})


@pytest.mark.parametrize(
    ("assumption", "allowed"),
    [
        ({"real": True}, [-1, 0, 1]),
        ({"complex": True}, [-1, 0, 1]),
        ({"positive": True}, [1]),
        ({"positive": False}, [-1, 0]),
        ({"nonnegative": True}, [0, 1]),
        ({"negative": True}, [-1]),
        ({"nonzero": True}, [-1, 1]),
        ({"zero": True}, [0]),
    ],
)
def test_a_symbol_keeps_its_sign(assumption, allowed):
    system = from_sympy([sympy.Symbol("x", **assumption) < Y])
    assert [at for at in (-1, 0, 1) if system.holds_at({"x": fmpq(at), "y": fmpq(2)})] == allowed


@pytest.mark.parametrize("fact", ["integer", "rational", "irrational", "even", "prime", "imaginary", "infinite"])
def test_other_assumptions_are_refused(fact):
    with pytest.raises(ValueError, match="assumptions on x"):
        from_sympy([sympy.Eq(sympy.Symbol("x", **{fact: True}), Y)])


def test_sympy_and_latex_output():
    system = from_sympy([sympy.Eq(X * Y, 1), sympy.Not(sympy.And(X < 0, Y < 0))])
    assert to_sympy(system) == [sympy.Eq(X * Y - 1, 0), sympy.Or(X >= 0, Y >= 0)]
    assert "x y - 1 = 0 \\\\\n" in to_latex(system)
    assert "\\input" not in to_latex(System([constraint(variable("\\input{a}"), "<")]))


def test_the_separation_bound_is_below_a_doubly_exponentially_small_minimum():
    chain = [variable(f"x{i}") for i in range(6)]
    system = System(
        [constraint(1000 * chain[0], "=", 1), *(constraint(chain[i + 1], "=", chain[i] ** 2) for i in range(5))]
    )
    assert 2 ** separation_bits(chain[-1], system, radius=1) >= 1000**32
    with pytest.raises(ValueError, match="closed"):
        separation_bits(x, System([constraint(x, ">")]), radius=1)
