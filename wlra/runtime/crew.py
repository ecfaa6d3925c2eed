"""Spreads the batches of a long tree over other processes. Results do not depend on who computes them."""

import multiprocessing
import uuid
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import ThreadpoolController

from wlra.check.checker import Crew, Outcome
from wlra.check.steps.tree import Ledger, make_bounder
from wlra.check.subspaces.boxes import Bounder
from wlra.runtime.clock import Clock
from wlra.runtime.executors import open_executor

# Workers take about a second to start, so a short search never asks for them.
SECONDS_ALONE = 0.7
MAX_DEFAULT_WORKERS = 8
# A cluster's size can change, so its waves are cut into a fixed number of tasks.
CLUSTER_TASKS = 8

_bounder_in_worker: dict[str, Bounder] = {}


_libraries = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[Any]:
    """BLAS threads gain little at our sizes, lose much on a busy machine, and change the rounding."""
    limited: AbstractContextManager[Any] = _libraries().limit(limits=1)
    return limited


@cache
def _keep_freed_memory() -> None:
    """After freeing one large block, glibc stops handing back smaller ones. That saves a sixth of a tree's time."""
    np.empty(30 * 2**20, dtype=np.uint8)


def _run_share(key: str, recipe: tuple[Any, ...], work: Callable[..., Any], jobs: list[tuple[Any, ...]]) -> list[Any]:
    with one_blas_thread(), np.errstate(all="ignore"):
        _keep_freed_memory()
        bounder = _bounder_in_worker.get(key)
        if bounder is None:
            _bounder_in_worker.clear()
            bounder = _bounder_in_worker[key] = make_bounder(*recipe)
        return [work(bounder, *job) for job in jobs]


class ParallelCrew(Crew, ExitStack):
    """Use as a context manager, which stops the workers at its end."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        _keep_freed_memory()
        self._workers, self._scheduler = workers, scheduler
        self._executor: Executor | None = None
        self._warming: list[Future[Any]] = []
        self._seconds_alone = 0.0
        self._keys: WeakKeyDictionary[Ledger, str] = WeakKeyDictionary()
        if scheduler is not None:
            self._executor, self._workers = self.enter_context(open_executor(workers, scheduler)), CLUSTER_TASKS

    def run(self, ledger: Ledger, work: Callable[..., Outcome], jobs: list[tuple[Any, ...]]) -> list[Outcome]:
        if self._executor and len(jobs) > 1 and all(future.done() for future in self._warming):
            count = min(self._size(), len(jobs))
            shares = [jobs[at::count] for at in range(count)]
            # This process is one of the local workers.
            own = 0 if self._scheduler else 1
            try:
                futures = self._submit(ledger, work, shares[own:])
                done = [Crew.run(self, ledger, work, share) for share in shares[:own]]
                done += [future.result() for future in futures]
                return [done[at % count][at // count] for at in range(len(jobs))]
            except BrokenExecutor:
                self._executor, self._workers = None, 1
        watch = Clock()
        alone = super().run(ledger, work, jobs)
        self._seconds_alone += watch.elapsed
        if self._seconds_alone >= SECONDS_ALONE and not self._executor and self._size() > 1:
            self._executor = self.enter_context(open_executor(self._size() - 1))
            self._warming = self._submit(ledger, work, [jobs[:1]] * (self._size() - 1))
        return alone

    def _size(self) -> int:
        if self._workers is None:
            import loky

            # A daemon may not have children.
            alone = multiprocessing.current_process().daemon
            self._workers = 1 if alone else min(loky.cpu_count(), MAX_DEFAULT_WORKERS)
        return self._workers

    def _submit(self, ledger: Ledger, work: Callable[..., Any], shares: list[list[Any]]) -> list[Future[Any]]:
        assert self._executor is not None
        key = self._keys.setdefault(ledger, uuid.uuid4().hex)
        recipe = ledger.instance, ledger.row_scale, ledger.basis
        return [self._executor.submit(_run_share, key, recipe, work, share) for share in shares]
