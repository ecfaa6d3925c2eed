"""Small random polynomials, built in step with their sympy twins."""

import sympy

from polysys import variable
from polysys.polynomial import polynomial


def random_polynomial(rng, depth=3, names="xy"):
    if depth == 0:
        if rng.random() < 0.3:
            number = rng.randint(-3, 3)
            return polynomial(number), sympy.Integer(number)
        name = rng.choice(names)
        return variable(name), sympy.Symbol(name)
    (a, twin_a), (b, twin_b) = (random_polynomial(rng, rng.randrange(depth), names) for _ in range(2))
    c = rng.randint(-3, 3)
    return rng.choice(
        [(a + c * b, twin_a + c * twin_b), (a * b + c, twin_a * twin_b + c), (a**2 - b, twin_a**2 - twin_b)]
    )
