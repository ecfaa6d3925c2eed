"""Best-first search on the class simplex, for rank 1 and a few distinct rows of positive weights."""

import heapq
from contextlib import suppress

import numpy as np

from wlra.arrays import Floats
from wlra.check.instance import Instance
from wlra.check.simplex import bisect
from wlra.proof import Simplex
from wlra.search.task import Task

MAX_CLASSES, MAX_ROWS = 6, 64
_MOST_CELLS, _SMALLEST_EDGE = 50_000, 2.0**-24


def simplex_applies(instance: Instance) -> bool:
    m = instance.shape[0]
    if instance.rank != 1 or m > MAX_ROWS or not instance.W.all():
        return False
    return len(np.unique(instance.W, axis=0)) <= min(MAX_CLASSES, m // 2)


class _Pruned(Exception):
    pass


class _Cells:
    """Everything here is in units of the cost of fitting by 0."""

    def __init__(self, task: Task) -> None:
        self._task, W = task, task.instance.W
        patterns, self.classes = np.unique(W, axis=0, return_inverse=True)
        self.count, self.g = len(patterns), np.square(patterns)
        self._b = W * W * task.instance.A / np.sqrt(task.energy)
        self._members = np.eye(self.count)[self.classes]
        self._slack = 1e-12 * len(W) ** 2 + task.level / task.energy * min(task.eps, 0.01) / 50

    def bound(self, vertices: Floats, multipliers: Floats) -> tuple[float, Floats]:
        """The best bound found for a cell, by smoothing the largest eigenvalue, and its multipliers."""
        from scipy.optimize import minimize

        task = self._task
        gains = (self._b / (vertices @ self.g)[:, None, :]) @ self._b.T
        softness = 0.2 * task.eps * task.level / task.energy + 0.003 * np.ptp(vertices, axis=0).max() ** 2
        best: list[tuple[float, Floats, Floats]] = []

        def objective(mu: Floats) -> tuple[float, Floats]:
            values, vectors = np.linalg.eigh(gains - np.diag(mu[self.classes]))
            values += (vertices @ mu)[:, None]
            top = values.max()
            bound = (1 - top - self._slack) * task.energy
            if not best or bound > best[0][0]:
                best[:] = [(float(bound), mu.copy(), vectors[values[:, -1].argmax(), :, -1:])]
            if bound >= task.level:
                raise _Pruned
            shares = np.exp((values - top) / softness)
            total = shares.sum()
            gradient = shares.sum(1) @ vertices - np.einsum("vie,ve->i", vectors * vectors, shares) @ self._members
            return top + softness * np.log(total), gradient / total

        with suppress(_Pruned):
            minimize(objective, multipliers, jac=True, method="BFGS", options={"maxiter": 25})
        bound, multipliers, u = best[0]
        gain = (np.square(u[:, 0] @ self._b) / (np.square(u[:, 0]) @ self._members @ self.g)).sum()
        if (1 - gain) * task.energy < task.level:
            task.descend_from(u)
        return bound, multipliers


def search_simplex(task: Task, share: float) -> None:
    cells, clock = _Cells(task), task.clock.share(share)
    vertices = [np.eye(cells.count)]
    found = [cells.bound(vertices[0], np.zeros(cells.count))]
    heap, splits = [(found[0][0], 0)], []
    while heap[0][0] < task.level and len(vertices) < _MOST_CELLS and not clock.expired:
        cell = heap[0][1]
        # The bound's error comes from how far each column's denominator changes across the cell.
        logs = np.log(vertices[cell] @ cells.g)
        first, second = divmod(int(np.square(logs[:, None] - logs).sum(2).argmax()), cells.count)
        if np.abs(vertices[cell][first] - vertices[cell][second]).max() < _SMALLEST_EDGE:
            break
        splits.append((cell, first, second))
        vertices[cell], other = bisect(vertices[cell], first, second)
        vertices.append(other)
        found.append(cells.bound(other, found[cell][1]))
        found[cell] = cells.bound(vertices[cell], found[cell][1])
        heapq.heapreplace(heap, (found[cell][0], cell))
        heapq.heappush(heap, (found[-1][0], len(found) - 1))
        task.effort.nodes += 2
        task.effort.on_step("kernel")
    bounds, multipliers = (np.array(column) for column in zip(*found, strict=True))
    steps = np.array(splits, dtype=np.int32).reshape(-1, 3)
    task.submit(Simplex(cells.classes, steps, multipliers * task.energy, bounds), "kernel")
