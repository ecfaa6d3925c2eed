"""The minimal polynomial of the cost on a family of conjugate critical points. docs/exact.md has the proof."""

from flint import acb, acb_poly, arb, fmpz_poly

from polysys import Deadline
from polysys.precision import working_precision
from wlra.algebra.polynomials import Roots, factors, integer_polynomial, substituted
from wlra.algebra.resultants.cost import Cost, form
from wlra.algebra.resultants.elimination import Family


def minimal_polynomial(cost: Cost, family: Family, deadline: Deadline) -> fmpz_poly:
    """Primitive, with a positive leading coefficient."""
    conjugates, coordinates = Conjugates(family.polynomial, deadline), [_unrounded(part) for part in family.q]
    above, below = cost.constant.p, cost.constant.q

    def enclose(bits: int) -> Roots:
        leading, real, paired = arb(family.denominator) ** (2 * len(cost.terms)), [], []
        for root in conjugates.enclosed(bits):
            *others, last = [coordinate(root) for coordinate in coordinates]
            q, value = [*(other / last for other in others), 1], acb(0)
            for N, G in cost.terms:
                deadline.check()
                size = form(G, q)
                value += form(N, q) / size
                leading *= size.real if root.imag.is_zero() else size.real * size.real + size.imag * size.imag
            if root.imag.is_zero():
                real.append(below * value.real + above)
            else:
                paired.append(below * value + above)
        return Roots(leading, real, paired)

    # The values are conjugate, so this is a power of their minimal polynomial.
    [(polynomial, _)] = factors(substituted(integer_polynomial(enclose, deadline), below, deadline), deadline)
    return polynomial


def _unrounded(polynomial: fmpz_poly) -> acb_poly:
    return acb_poly([acb(coefficient) for coefficient in polynomial.coeffs()])


class Conjugates:
    """The roots of an irreducible polynomial that are real, with imaginary parts of exactly 0, or above the axis."""

    def __init__(self, polynomial: fmpz_poly, deadline: Deadline) -> None:
        self._polynomial, self._deadline = polynomial, deadline
        self._isolate(256)

    def enclosed(self, bits: int) -> list[acb]:
        while not all(self._sharpen(at, bits) for at in range(len(self._roots))):
            self._isolate(2 * self._first_bits)
        return self._roots

    def _isolate(self, bits: int) -> None:
        with working_precision(bits):
            roots = [root for root, _ in self._polynomial.complex_roots()]
        self._first_bits, self._roots = bits, [root for root in roots if not root.imag < 0]

    def _sharpen(self, at: int, bits: int) -> bool:
        """Newton's method on balls, which keeps the root inside. False if the ball is too wide for it."""
        f, derivative = _unrounded(self._polynomial), _unrounded(self._polynomial.derivative())
        while (accuracy := (root := self._roots[at]).rel_accuracy_bits()) < bits:
            self._deadline.check()
            with working_precision(accuracy + 64):
                slope = derivative(root)
            with working_precision(min(2 * accuracy, bits + self._first_bits) + 64):
                sharper = root.mid() - f(root.mid()) / slope
            if sharper.rel_accuracy_bits() < min(bits, accuracy + 32):
                return False
            self._roots[at] = acb(sharper.real) if root.imag.is_zero() else sharper
        return True
