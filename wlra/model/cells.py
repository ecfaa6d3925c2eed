"""The missing cells whose fitted value means nothing: those that are undetermined, and those that diverge."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wlra.errors import InputError
from wlra.model.arrays import Indices, Mask

VERSION = 1
LISTED = 10
_ARRAYS = ("row_groups", "column_groups", "exceptions", "diverging")

Position = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """A cell has no meaningful value when its row and column are in different groups, except at `exceptions`,
    where the opposite holds. Of those cells, `diverging` ones run off to infinity, and the rest are undetermined.

    Both lists hold sorted flat positions, row * columns + column. All positions count from 0.
    """

    row_groups: Indices
    column_groups: Indices
    exceptions: Indices
    diverging: Indices

    @classmethod
    def all_determined(cls, shape: tuple[int, int]) -> "Cells":
        return cls(*(np.zeros(length, np.int64) for length in (*shape, 0, 0)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_groups), len(self.column_groups)

    def undetermined_mask(self) -> Mask:
        """m x n, true where the data give no value: the undetermined cells, and the diverging ones too."""
        mask = self.row_groups[:, None] != self.column_groups
        mask.ravel()[self.exceptions] ^= True
        return mask

    @property
    def undetermined_count(self) -> int:
        """Not counting the diverging cells."""
        return int(self._row_counts.sum())

    @property
    def diverging_count(self) -> int:
        return len(self.diverging)

    @property
    def first_undetermined(self) -> list[Position]:
        n = self.shape[1]
        positions: list[Position] = []
        for row in np.flatnonzero(self._row_counts)[:LISTED]:
            line = self.column_groups != self.row_groups[row]
            for listed in (self.exceptions, self.diverging):
                line[listed[listed // n == row] % n] ^= True
            positions += [(int(row), int(column)) for column in np.flatnonzero(line)[:LISTED]]
        return positions[:LISTED]

    @property
    def first_diverging(self) -> list[Position]:
        return [divmod(int(at), self.shape[1]) for at in self.diverging[:LISTED]]

    @cached_property
    def _row_counts(self) -> Indices:
        m, n = self.shape
        groups = np.sort(self.column_groups)
        counts = n - np.searchsorted(groups, self.row_groups, "right") + np.searchsorted(groups, self.row_groups)
        rows, columns = np.divmod(self.exceptions, n)
        np.add.at(counts, rows, np.where(self.row_groups[rows] == self.column_groups[columns], 1, -1))
        return counts - np.bincount(self.diverging // n, minlength=m)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as JSON types."""
        return {"version": VERSION} | {name: getattr(self, name).tolist() for name in _ARRAYS}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Cells":
        try:
            arrays = [np.array(stored[name], dtype=np.int64) for name in _ARRAYS]
            version = stored["version"]
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError("the record of undetermined cells is damaged") from error
        if version != VERSION:
            raise InputError(f"the record of undetermined cells has version {version!r}; this wlra reads {VERSION}")
        size = arrays[0].size * arrays[1].size
        if any(array.ndim != 1 for array in arrays) or any(((at < 0) | (at >= size)).any() for at in arrays[2:]):
            raise InputError("the record of undetermined cells is damaged")
        return cls(*arrays)

    def __repr__(self) -> str:
        return f"Cells({self.undetermined_count} undetermined, {self.diverging_count} diverging)"
