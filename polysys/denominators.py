"""Clear denominators without expanding anything."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from polysys.polynomial import Polynomial, polynomial
from polysys.system import RELATIONS, All, Constraint, Relation


def common_denominator(denominators: Sequence[Polynomial]) -> tuple[Polynomial, list[Polynomial]]:
    """The product of the denominators, and for each one the product of the others, in linear size."""
    before = list(accumulate(denominators, mul, initial=polynomial(1)))
    after = list(accumulate(reversed(denominators), mul, initial=polynomial(1)))[-2::-1]
    return before[-1], [left * right for left, right in zip(before[:-1], after, strict=True)]


def add_fractions(fractions: Sequence[tuple[Polynomial, Polynomial]]) -> tuple[Polynomial, Polynomial]:
    """The numerator and denominator of a sum of (numerator, denominator) pairs."""
    if len(fractions) < 2:
        return fractions[0] if fractions else (polynomial(0), polynomial(1))
    # Halves keep most products short, which makes them quick to expand and tight to bound.
    (a, b), (c, d) = add_fractions(fractions[: len(fractions) // 2]), add_fractions(fractions[len(fractions) // 2 :])
    return a * d + c * b, b * d


def clear_denominator(numerator: Polynomial, denominator: Polynomial, relation: str) -> All:
    """A formula that holds just where numerator / denominator is defined and stands in `relation` to zero."""
    allowed = RELATIONS[relation]
    cleared = numerator if allowed in (Relation.EQ, Relation.NE) else numerator * denominator
    return All([Constraint(cleared, allowed), Constraint(denominator, Relation.NE)])
