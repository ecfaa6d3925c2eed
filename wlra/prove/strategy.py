"""Tries the methods that fit an instance, cheapest first, until one closes the gap."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from wlra.check.subspaces.ratios import MAX_FORM_ENTRIES, forms_fit
from wlra.errors import InvalidCertificate
from wlra.model.arrays import Floats, Indices
from wlra.model.proof import Best, Blocks, Kernel, Lowered, Part, Parts, Proof, Simplex, Spectral, Transposed
from wlra.prove.blocks.search import prove_by_blocks
from wlra.prove.kernel.classes import column_classes
from wlra.prove.kernel.search import compresses, prove_by_kernel
from wlra.prove.kernel.simplex import search_simplex, simplex_applies
from wlra.prove.pieces import cores, prove_by_strips, prove_cores
from wlra.prove.spectral.search import SpectralSearch, check_seconds
from wlra.prove.subspace.caps import shrink_caps
from wlra.prove.subspace.clipping import prove_with_clipped_weights
from wlra.prove.subspace.search import SubspaceSearch, bounds_available
from wlra.prove.task import Task

MAX_KERNEL_CLASSES = 12
# Up to this many minors, the subspace search is quicker than tuning the spectral bound, unless rho is near 1.
_FEW_MINORS, _NEAR_MISS = 10, 2.0
# Where no search will find the optimum, local search must: on real tables as few as one start in five does.
_STARTS_WITHOUT_SEARCH = 50
# Too many columns for the minorant are cut into strips, if each can be this many times wider than tall.
_NARROWEST_STRIP = 50
# "direct" is "auto" without the kernel.
_ANY = ("auto", "direct")


def prove(task: Task, method: str = "auto", polish: bool = True) -> None:
    """Raise the task's bound and lower its cost, by one method or by any. `polish` concerns the kernel's lifting."""
    instance = task.instance
    if task.effort.resumed:
        _recall(task)
    if task.is_over:
        return
    pieces = cores(instance.W > 0, instance.rank)
    if len(pieces) != 1 or (len(pieces[0][0]), len(pieces[0][1])) != instance.shape:
        prove_cores(task, pieces, partial(prove, method=method, polish=polish))
        return
    if method == "kernel" or (method == "auto" and not _is_thin(task)):
        _use_classes(task, method, polish)
    if method != "kernel" and not task.is_over:
        _with_short_side_down(task, partial(_prove_wide, method=method))


def glance(task: Task) -> None:
    """Only the spectral bound, and only where it is quick."""

    def work(wide: Task) -> None:
        SpectralSearch(wide).ascend(5, 0.2)

    if task.instance.W.all() and check_seconds(*sorted(task.instance.shape)) <= 1 and not task.is_over:
        _with_short_side_down(task, work)


def _recall(task: Task) -> None:
    """Start from what the resumed certificate proved here. Unfinished trees come back through their ledgers."""
    for proof in task.effort.checker.proofs_of(task.instance):
        if not isinstance(proof, Best):
            task.submit(proof, _method_of(proof))


def _method_of(proof: Proof) -> str:
    match proof:
        case Transposed(inner) | Lowered(proof=inner) | Parts((Part(proof=inner), *_)) | Best((inner, *_)):
            return _method_of(inner)
    return {Spectral: "spectral", Blocks: "blocks", Kernel: "kernel", Simplex: "kernel"}.get(type(proof), "subspace")


def _is_thin(task: Task) -> bool:
    m, n = sorted(task.instance.shape)
    return m <= 3 and bool(bounds_available(m, n, task.instance.rank))


def _transposed(task: Task, work: Callable[[Task], None]) -> None:
    child = task.child(task.instance.transposed(), task.fit.V.T, task.fit.U.T)
    child.on_bound, child.on_cost = task.on_bound, task.on_cost
    work(child)
    task.accept(child.fit.V.T, child.fit.U.T)
    task.submit(Transposed(child.proof), child.method, child.can_resume)


def _with_short_side_down(task: Task, work: Callable[[Task], None]) -> None:
    m, n = task.instance.shape
    if m <= n:
        work(task)
    else:
        _transposed(task, work)


def kernel_classes(W: Floats, rank: int) -> Indices | None:
    """The classes of W's columns, if there are few enough for a kernel."""
    classes = column_classes(W)
    return classes if classes.max() < MAX_KERNEL_CLASSES and compresses(classes, rank + 1) else None


def _use_classes(task: Task, method: str, polish: bool) -> None:
    """Reduce the columns and then the rows, as far as each falls into few classes, and prove the kernel."""
    instance, k = task.instance, task.instance.rank
    insist = method == "kernel"
    by_columns, by_rows = kernel_classes(instance.W, k), kernel_classes(instance.W.T, k)
    if not insist and instance.W.all() and by_columns is not None and by_columns.max() == 0:
        return  # The weights have rank one, where the spectral bound is exact.

    def reduce_rows(outer: Task, classes: Indices, polish: bool) -> None:
        _transposed(outer, lambda inner: prove_by_kernel(inner, classes, _prove_kernel, polish, insist))

    def finish(kernel: Task) -> None:
        if by_rows is None:
            _prove_kernel(kernel)
        else:
            reduce_rows(kernel, by_rows, True)

    if by_columns is not None:
        prove_by_kernel(task, by_columns, finish, polish, insist)
    elif by_rows is not None:
        reduce_rows(task, by_rows, polish)
    elif insist:
        _prove_kernel(task)


def _prove_kernel(task: Task) -> None:
    # The simplex's cells may fail the check where the cost is near rounding level.
    with suppress(InvalidCertificate):
        if simplex_applies(task.instance.transposed()):
            _transposed(task, partial(search_simplex, share=0.4))
        if not task.is_over and simplex_applies(task.instance):
            search_simplex(task, 0.4)
    prove(task, "direct")


def _prove_wide(task: Task, method: str) -> None:
    """For a connected instance with m <= n, in which every line has more than k entries."""
    (m, n), k = task.instance.shape, task.instance.rank
    if task.effort.resumed:
        _recall(task)
    searchable = method != "spectral" and bool(bounds_available(m, n, k))
    use_spectral = method != "subspace" and bool(task.instance.W.all())
    quick_tree = searchable and math.comb(m, k) <= _FEW_MINORS

    def has_time_for_forms() -> bool:
        """Building the minorant's forms cannot be stopped part way."""
        size = math.comb(m, k)
        return (
            not forms_fit(m, n, k) or n * size**2 * (1.5e-7 + 7e-10 * size) < 0.5 * min(task.clock.remaining, 24) + 0.5
        )

    def try_incumbent() -> None:
        """The proofs that stay with the incumbent, and so fail unless it is optimal."""
        spectral = SpectralSearch(task) if use_spectral and check_seconds(m, n) < task.clock.remaining + 1 else None
        worth_tuning = spectral is not None and (not quick_tree or (m > 3 and spectral.rho < _NEAR_MISS))
        if spectral and spectral.rho > 0.97 and worth_tuning:
            spectral.tune()
        if spectral and spectral.rho < 1.01 and not task.clock.interrupted:
            spectral.submit()
        if method != "spectral" and forms_fit(m, n, k) and has_time_for_forms() and not task.is_over:
            shrink_caps(task)
        if spectral and worth_tuning and not task.is_over:
            spectral.ascend(60 if searchable else 400, 0.1 if searchable else 0.4)

    try_incumbent()
    if task.is_over:
        return
    before = task.fit.cost
    task.restart(3 if searchable else 10, 0.1)
    if task.fit.cost < before / (1 + 0.1 * task.eps) and not task.is_over:
        try_incumbent()
    if task.is_over:
        return
    width = MAX_FORM_ENTRIES // math.comb(m, k) ** 2
    if method in _ANY and n > width >= _NARROWEST_STRIP * m and forms_fit(m, width, k):
        prove_by_strips(task, width, partial(prove, method="direct"))
    elif searchable and has_time_for_forms():
        prove_with_clipped_weights(task, partial(_prove_wide, method=method))
        if not task.is_over:
            _search_subspaces(task, method)
    elif method in _ANY:
        first_pass = task.clock.share(0.1)  # So that an early stop has a bound.
        prove_by_blocks(task, first_pass)
        has_more = first_pass.remaining < first_pass.elapsed
        if not task.is_over:
            task.restart(_STARTS_WITHOUT_SEARCH, 0.5)
        if has_more and not task.is_over:
            prove_by_blocks(task, task.clock)


def _search_subspaces(task: Task, method: str) -> None:
    search = SubspaceSearch(task, partial(prove, method="subspace"))
    search.run(task.clock.share(0.05))
    if method in _ANY and not task.is_over:
        # An unfinished tree proves little. The blocks give a bound early, and get most of the time if the tree is huge.
        if search.seconds_needed > 0.1 * task.clock.remaining:
            prove_by_blocks(task, task.clock.share(0.03))
        for share in (0.2, 0.93):
            if not search.is_hopeless:
                search.run(task.clock.share(share))
        if not task.is_over:
            prove_by_blocks(task, task.clock.share(0.95 if search.is_hopeless else 1.0))
    search.run(task.clock)
