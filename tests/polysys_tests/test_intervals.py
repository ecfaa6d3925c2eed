import math
import random
from fractions import Fraction

from polysys.numeric import intervals
from polysys.numeric.intervals import LINE, POSITIVE, Interval

NUMBERS = [Fraction(n, 2) for n in range(-4, 5)] + [
    Fraction(3**300 + 1, 7**170),
    Fraction(-1, 3**2000),
    Fraction(5**999),
]


def holds(side, value):
    above = side.low < value or (side.low == value and not side.low_open)
    return above and (value < side.high or (value == side.high and not side.high_open))


def around(value, rng):
    low = rng.choice([-math.inf, value, *(n for n in NUMBERS if n < value)])
    high = rng.choice([math.inf, value, *(n for n in NUMBERS if n > value)])
    low_open, high_open = (end != value and (isinstance(end, float) or rng.random() < 0.5) for end in (low, high))
    return Interval(low, high, low_open, high_open)


def test_no_operation_loses_a_point():
    rng = random.Random(0)
    for _ in range(800):
        x, y, power = rng.choice(NUMBERS), rng.choice(NUMBERS), rng.randint(1, 5)
        a, b = around(x, rng), around(y, rng)
        assert a.has_zero == holds(a, 0)
        assert holds(intervals.add(a, b), x + y)
        assert holds(intervals.multiply(a, b), x * y)
        assert holds(intervals.scale(a, y or Fraction(1)), x * (y or 1))
        assert holds(intervals.power(a, power), x**power)
        assert holds(intervals.solve_product(a, b, around(x * y, rng)), x)
        assert holds(intervals.solve_power(a, power, around(x**power, rng)), x)


def test_open_and_exact_ends_survive():
    assert intervals.multiply(POSITIVE, POSITIVE) == POSITIVE
    below_four = Interval(-math.inf, Fraction(4), True, True)
    assert intervals.solve_power(LINE, 2, below_four) == Interval(-2, 2, True, True)
