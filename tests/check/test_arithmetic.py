"""The enclosures, against exact rationals."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.linalg import is_positive_semidefinite, tail_energy

exact = np.vectorize(Fraction, otypes=[object])


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def ball_and_member(rng, shape, decades):
    """A ball, and an exact point at one of its ends."""
    mid = rng.standard_normal(shape) * 10.0 ** rng.uniform(*decades, shape)
    if rng.random() < 0.3:
        return Ball(mid), exact(mid)
    radius = np.abs(mid) * 10.0 ** rng.uniform(-18, -0.1, shape)
    return Ball(mid, radius), exact(mid) + exact(radius) * rng.choice([-1, 1], shape)


def assert_encloses(ball, truth):
    assert np.all(ball.lower().astype(object) <= truth) and np.all(truth <= ball.upper().astype(object))
    assert np.all(np.abs(truth) <= ball.magnitude().astype(object))


@pytest.mark.parametrize("decades", [(0, 0), (-20, 20), (-170, -150), (-322, -300), (150, 160), (-300, 300)])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv, operator.matmul])
def test_operations_enclose_the_exact_result(operation, decades):
    rng = np.random.default_rng(1)
    for _ in range(15):
        (x, true_x), (y, true_y) = (ball_and_member(rng, (5, 5), decades) for _ in range(2))
        if true_y.all():
            assert_encloses(operation(x, y), operation(true_x, true_y))


@pytest.mark.parametrize("decades", [(0, 0), (-20, 20), (-170, -150), (-320, -300)])
def test_sums_roots_and_norms_enclose_the_exact_result(decades):
    rng = np.random.default_rng(2)
    for _ in range(15):
        x, truth = ball_and_member(rng, (4, 30), decades)
        assert_encloses(x.sum(), truth.sum(1))
        assert_encloses(x.sum(0), truth.sum(0))
        assert_encloses(x.row_products(), truth @ truth.T)
        assert np.all(np.abs(truth).sum(1) <= exact(x.norm1()))
        assert np.all((truth**2).sum(1) <= exact(x.norm2()) ** 2)
        root = x.sqrt()
        within = (exact(np.maximum(root.lower(), 0)) ** 2 <= truth) & (truth <= exact(root.upper()) ** 2)
        assert np.all(within | (truth < 0))


def test_enclosures_are_tight_and_notice_cancellation():
    total = Ball.of(np.array([1e16, 1.0, -1e16])).sum()
    assert total.lower() <= 1 <= total.upper()
    third = Ball.of(1.0) / 3.0
    assert third.lower() < Fraction(1, 3) < third.upper() < third.lower() + 1e-15


def test_an_undefined_result_is_the_whole_line():
    zero = Ball.of(np.array([0.1])) * 3.0 - Ball.of(np.array([0.1])) * 3.0
    quotient = (1.0 / zero) * 0.0
    assert quotient.lower() == -np.inf and quotient.upper() == np.inf


@pytest.mark.parametrize("seed", range(5))
def test_semidefiniteness_is_granted_only_where_it_holds(seed):
    rng = np.random.default_rng(seed)
    factor = rng.integers(-9, 10, (6, 5)) * 2.0 ** rng.integers(-30, 30, (6, 1))
    singular = factor @ factor.T
    for change, expected in ((1e-9, True), (-(2.0**-52), False), (-1e-9, False)):
        assert is_positive_semidefinite(Ball.of(singular + change * np.diag(np.diag(singular)))) == expected


@pytest.mark.parametrize(
    "values", [(3, 2, 1, 0.5), (1, 1, 1, 1), (1, 1, 2.0**-30, 2.0**-31), (5, 4, 3, 0), (1, 0, 0, 0)]
)
def test_tail_energy_is_a_close_lower_bound_with_ties_and_at_low_noise(values):
    turn = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2
    matrix = turn @ np.diag(values) @ turn[::-1]  # Exact, so its singular values are known.
    truth = values[2] ** 2 + values[3] ** 2
    assert truth * (1 - 1e-4) <= tail_energy(Ball.of(matrix), 2) <= truth
