"""What `auto` expects to use on an instance, and why; and which methods cannot apply."""

import math
from typing import NamedTuple

from wlra.check.subspaces.ratios import forms_fit
from wlra.errors import MethodRefused
from wlra.model.problem import MAX_DENSE_CELLS, Problem
from wlra.prove.kernel.classes import column_classes
from wlra.prove.pieces import cores
from wlra.prove.strategy import MAX_KERNEL_CLASSES, kernel_classes
from wlra.prove.subspace.search import MAX_CHARTS, bounds_available


class Plan(NamedTuple):
    method: str
    reason: str


class Traits(NamedTuple):
    """The parameters of the largest piece of an instance that costs anything."""

    short: int
    long: int
    rank: int
    complete: bool
    classes: int | None
    """How many distinct columns, or else rows, W has up to scale, if few enough for a kernel."""

    @property
    def is_searchable(self) -> bool:
        return forms_fit(self.short, self.long, self.rank) or bool(bounds_available(self.short, self.long, self.rank))

    def reason(self, method: str) -> str:
        dimension = self.rank * (self.short - self.rank)
        if method == "kernel":
            return f"W has only {self.classes} distinct rows or columns, so a small kernel stands in for the table"
        if method == "subspace":
            return f"the short side is {self.short}, so the subspaces to search have only {dimension} dimensions"
        if method == "spectral" and self.classes == 1:
            return "the weights have rank one, so one singular value decomposition settles it"
        if method == "spectral":
            return "no cell is missing, so the spectral bound applies; it closes when the noise is low"
        return (
            f"the subspaces have {dimension} dimensions, too many to search; overlapping complete blocks give the bound"
        )


def traits(problem: Problem) -> Traits | None:
    """None if nothing can be shown to cost more than 0."""
    pieces = cores(problem.W > 0, problem.rank)
    if not pieces:
        return None
    rows, columns = pieces[-1]
    W = problem.W[rows][:, columns]
    found = (kernel_classes(side, problem.rank) for side in (W, W.T))
    classes = next((int(labels.max()) + 1 for labels in found if labels is not None), None)
    if classes is None and column_classes(W).max() == 0:
        classes = 1
    return Traits(min(W.shape), max(W.shape), problem.rank, bool(W.all()), classes)


def plan(problem: Problem, method: str | None = None) -> Plan:
    """The method that `auto` expects to prove the answer; or, given the one that did, the reason for it."""
    if not problem.fits_dense:
        return Plan("varpro", f"proofs need the dense table, which would pass {MAX_DENSE_CELLS:,} cells")
    found = traits(problem)
    if found is None:
        return Plan("varpro", "the entries are few enough to be fitted exactly or in the limit, so the bound is 0")
    if method is None:
        searchable = bool(bounds_available(found.short, found.long, found.rank))
        if found.classes and found.classes > 1 and found.short > 3:
            method = "kernel"
        elif found.complete and (found.classes == 1 or not searchable or found.short > 10):
            method = "spectral"
        else:
            method = "subspace" if found.is_searchable else "blocks"
    return Plan(method, found.reason(method))


def refuse_if_unfit(problem: Problem, method: str) -> None:
    found = traits(problem)
    if found is None:
        return
    if method == "spectral" and not found.complete:
        raise MethodRefused("the spectral bound needs a positive weight on every cell; use the method auto")
    if method == "subspace" and not found.is_searchable:
        raise MethodRefused(
            f"a {found.short} x {found.long} table at rank {found.rank} is too large for the subspace search, with "
            f"{math.comb(found.short, found.rank):.3g} charts (the limit is {MAX_CHARTS}); use the method auto"
        )
    if method == "kernel" and found.classes is None and found.long > 2 * MAX_KERNEL_CLASSES:
        raise MethodRefused(
            f"the kernel needs at most {MAX_KERNEL_CLASSES} distinct columns or rows of weights, each repeated "
            "more often than the rank; use the method auto"
        )
