"""Arrays of real numbers known only to lie in intervals. Every proof step is written once, against this interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

from wlra.model.arrays import Floats

Operand: TypeAlias = "Enclosure | Floats | float"
Arithmetic: TypeAlias = "type[Enclosure]"


class Enclosure(ABC):
    """Each operation encloses the real result for all values that its operands enclose. Floats count as exact.

    Overflow and undefined results give the whole line: `upper` is inf and `lower` is -inf, never NaN.
    """

    __array_ufunc__ = None  # Makes `array * enclosure` call our reflected operators.

    @classmethod
    @abstractmethod
    def of(cls, value: Operand) -> Self: ...

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Operand], axis: int) -> Self: ...

    @property
    @abstractmethod
    def mid(self) -> Floats:
        """An approximation, fit only for choosing multipliers."""

    @abstractmethod
    def upper(self) -> Floats: ...

    @abstractmethod
    def lower(self) -> Floats: ...

    @abstractmethod
    def rearranged(self, move: Callable[[Any], Any]) -> Self:
        """Apply an array function that only copies entries or fills in zeros."""

    @abstractmethod
    def __neg__(self) -> Self: ...

    @abstractmethod
    def __add__(self, other: Operand) -> Self: ...

    @abstractmethod
    def __mul__(self, other: Operand) -> Self: ...

    @abstractmethod
    def __truediv__(self, other: Operand) -> Self: ...

    @abstractmethod
    def __matmul__(self, other: Operand) -> Self: ...

    @abstractmethod
    def sum(self, axis: int = -1) -> Self: ...

    @abstractmethod
    def sqrt(self) -> Self:
        """The root of the nonnegative values enclosed."""

    def __sub__(self, other: Operand) -> Self:
        return self + -self.of(other)

    def __radd__(self, other: Operand) -> Self:
        return self + other

    def __rsub__(self, other: Operand) -> Self:
        return self.of(other) - self

    def __rmul__(self, other: Operand) -> Self:
        return self * other

    def __rtruediv__(self, other: Operand) -> Self:
        return self.of(other) / self

    def __rmatmul__(self, other: Operand) -> Self:
        return self.of(other) @ self

    def __getitem__(self, index: Any) -> Self:
        return self.rearranged(lambda array: array[index])

    def reshape(self, *shape: int) -> Self:
        return self.rearranged(lambda array: array.reshape(shape))

    @property
    def T(self) -> Self:
        """Swap the last two axes."""
        return self.rearranged(lambda array: array.swapaxes(-1, -2))

    def diagonal(self) -> Self:
        return self.rearranged(lambda array: array.diagonal(axis1=-2, axis2=-1))

    def placed(self, size: int, rows: Any, columns: Any) -> Self:
        """Square matrices of zeros, with the last axis of this array written to distinct (rows, columns)."""

        def place(array: Any) -> Any:
            matrices = np.zeros((*array.shape[:-1], size, size), array.dtype)
            matrices[..., rows, columns] = array
            return matrices

        return self.rearranged(place)

    def as_diagonal(self, size: int) -> Self:
        return self.placed(size, np.arange(size), np.arange(size))

    def symmetrised(self) -> Self:
        return (self + self.T) * 0.5

    def squared(self) -> Self:
        return self * self

    def magnitude(self) -> Floats:
        """An upper bound on the absolute value."""
        return np.maximum(self.upper(), -self.lower())

    def norm1(self) -> Floats:
        """An upper bound on the 1-norm along the last axis."""
        return self.of(self.magnitude()).sum().upper()

    def norm2(self) -> Floats:
        """An upper bound on the 2-norm along the last axis."""
        return self.squared().sum().sqrt().upper()
