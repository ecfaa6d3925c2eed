"""Polynomials over the rationals, kept unexpanded: sums and products that share their parts."""

from collections.abc import Iterable
from fractions import Fraction
from typing import TypeAlias
from weakref import WeakValueDictionary

from flint import fmpq, fmpz

from polysys.errors import TooLarge

Rational: TypeAlias = int | Fraction | fmpz | fmpq

# Past these, a single exact operation could outlast any time limit.
MAX_DEGREE = 100_000
MAX_COEFFICIENT_BITS = 1_000_000
# Merging longer products into their parents would make a chain of products quadratic in size.
_MERGED_FACTORS = 8


def rational(number: Rational) -> fmpq:
    """Floats are refused, since 0.1 may stand for either of two rationals."""
    return number if isinstance(number, fmpq) else fmpq(number.numerator, number.denominator)


def fraction(number: fmpq) -> Fraction:
    return Fraction(int(number.p), int(number.q))


class Polynomial:
    """Compared and hashed by identity. `degree` is that of the expression as written, so terms may yet cancel."""

    __slots__ = ("__weakref__", "degree", "parts")
    degree: int
    parts: tuple["Polynomial", ...]

    def __add__(self, other: "Operand") -> "Polynomial":
        return linear([(1, self), (1, other)])

    def __sub__(self, other: "Operand") -> "Polynomial":
        return linear([(1, self), (-1, other)])

    def __rsub__(self, other: "Operand") -> "Polynomial":
        return linear([(-1, self), (1, other)])

    def __neg__(self) -> "Polynomial":
        return linear([(-1, self)])

    def __mul__(self, other: "Operand") -> "Polynomial":
        return product([self, other])

    def __pow__(self, exponent: int) -> "Polynomial":
        if not isinstance(exponent, int) or exponent < 0:
            raise ValueError(f"an exponent must be a whole number, at least 0, but is {exponent}")
        return _powers([(self, exponent)] if exponent else [])

    __radd__, __rmul__ = __add__, __mul__


Operand: TypeAlias = Polynomial | Rational


class Variable(Polynomial):
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name, self.parts, self.degree = name, (), 1

    def __repr__(self) -> str:
        return self.name


class Sum(Polynomial):
    """offset + sum of coefficients[i] * parts[i]. With no parts, a constant."""

    __slots__ = ("coefficients", "offset")

    def __init__(self, offset: fmpq, terms: dict[Polynomial, fmpq]) -> None:
        self.offset, self.parts, self.coefficients = offset, tuple(terms), tuple(terms.values())
        self.degree = max((part.degree for part in terms), default=0)


class Product(Polynomial):
    """The product of parts[i] ** exponents[i]."""

    __slots__ = ("exponents",)

    def __init__(self, powers: dict[Polynomial, int]) -> None:
        self.parts, self.exponents = tuple(powers), tuple(powers.values())
        self.degree = sum(part.degree * exponent for part, exponent in powers.items())
        if self.degree > MAX_DEGREE:
            raise TooLarge(f"a polynomial's degree passes the limit of {MAX_DEGREE:,}")


_variables: WeakValueDictionary[str, Variable] = WeakValueDictionary()


def variable(name: str) -> Variable:
    """The unknown of this name: one name, one object."""
    return _variables.setdefault(name, Variable(name))


def polynomial(operand: Operand) -> Polynomial:
    return operand if isinstance(operand, Polynomial) else Sum(rational(operand), {})


def linear(terms: Iterable[tuple[Rational, Operand]]) -> Polynomial:
    """The sum of coefficient * operand over the terms."""
    offset = fmpq(0)
    merged: dict[Polynomial, fmpq] = {}
    for number, operand in terms:
        coefficient, part = rational(number), polynomial(operand)
        if isinstance(part, Sum) and len(part.parts) <= 1:
            offset += coefficient * part.offset
            if not part.parts:
                continue
            coefficient, part = coefficient * part.coefficients[0], part.parts[0]
        merged[part] = merged[part] + coefficient if part in merged else coefficient
    merged = {part: coefficient for part, coefficient in merged.items() if coefficient}
    if not offset and len(merged) == 1 and 1 in merged.values():
        return next(iter(merged))
    return Sum(offset, merged)


def total(operands: Iterable[Operand]) -> Polynomial:
    return linear((1, operand) for operand in operands)


def product(operands: Iterable[Operand]) -> Polynomial:
    return _powers((polynomial(operand), 1) for operand in operands)


def _powers(factors: Iterable[tuple[Polynomial, int]]) -> Polynomial:
    scale = fmpq(1)
    merged: dict[Polynomial, int] = {}
    for part, exponent in factors:
        if isinstance(part, Sum) and len(part.parts) + bool(part.offset) <= 1:
            number = part.coefficients[0] if part.parts else part.offset
            if scale.height_bits() + number.height_bits() * exponent > MAX_COEFFICIENT_BITS:
                raise TooLarge(f"a coefficient passes the limit of {MAX_COEFFICIENT_BITS:,} bits")
            scale *= number**exponent
            if not part.parts:
                continue
            part = part.parts[0]
        if isinstance(part, Product) and len(part.parts) <= _MERGED_FACTORS:
            for base, power in zip(part.parts, part.exponents, strict=True):
                merged[base] = merged.get(base, 0) + power * exponent
        else:
            merged[part] = merged.get(part, 0) + exponent
    if not merged:
        return polynomial(scale)
    body = next(iter(merged)) if sum(merged.values()) == 1 else Product(merged)
    return body if scale == 1 else linear([(scale, body)])
