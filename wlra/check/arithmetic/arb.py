"""The same interface on FLINT's arbitrary-precision balls: `verify --exact`, and the oracle for `Ball`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from flint import arb, arb_mat

from wlra.check.arithmetic.enclosure import Enclosure, Operand
from wlra.model.arrays import Floats

PRECISION = 192


def _upper(number: Any) -> float:
    number = arb(number)
    if not number.is_finite():
        return math.inf
    bound = float(number.upper())
    while not (bound == math.inf or (math.isfinite(bound) and arb(bound) >= number)):
        bound = math.nextafter(bound, math.inf)
    return bound


def _each(function: Callable[[Any], Any], array: Any, kind: type = object) -> Any:
    return np.array([function(item) for item in array.flat], dtype=kind).reshape(array.shape)


class ArbArray(Enclosure):
    def __init__(self, numbers: Any) -> None:
        self.numbers = np.asarray(numbers, dtype=object)

    @classmethod
    def of(cls, value: Operand) -> "ArbArray":
        if isinstance(value, ArbArray):
            return value
        return ArbArray(_each(arb, np.asarray(value, dtype=float)))

    @classmethod
    def join(cls, parts: Sequence[Operand], axis: int) -> "ArbArray":
        return ArbArray(np.concatenate([cls.of(part).numbers for part in parts], axis))

    @property
    def mid(self) -> Floats:
        return self.numbers.astype(float)

    def upper(self) -> Floats:
        return np.asarray(_each(_upper, self.numbers, float))

    def lower(self) -> Floats:
        return -(-self).upper()

    def rearranged(self, move: Callable[[Any], Any]) -> "ArbArray":
        return ArbArray(move(self.numbers))

    def __neg__(self) -> "ArbArray":
        return ArbArray(-self.numbers)

    def __add__(self, other: Operand) -> "ArbArray":
        return ArbArray(self.numbers + self.of(other).numbers)

    def __mul__(self, other: Operand) -> "ArbArray":
        return ArbArray(self.numbers * self.of(other).numbers)

    def __truediv__(self, other: Operand) -> "ArbArray":
        # Sums and `placed` leave the integer 0, which Python would divide by its own rules.
        return ArbArray(self.numbers / _each(arb, self.of(other).numbers))

    def __matmul__(self, other: Operand) -> "ArbArray":
        left, right = self.numbers, self.of(other).numbers
        if left.ndim == right.ndim == 2 and left.size and right.size:
            product = arb_mat(left.tolist()) * arb_mat(right.tolist())
            return ArbArray(np.array(product.entries(), dtype=object).reshape(len(left), -1))
        return ArbArray(left @ right)

    def sum(self, axis: int = -1) -> "ArbArray":
        return ArbArray(self.numbers.sum(axis))

    def sqrt(self) -> "ArbArray":
        return ArbArray(_each(lambda number: arb(number).nonnegative_part().sqrt().nonnegative_part(), self.numbers))
