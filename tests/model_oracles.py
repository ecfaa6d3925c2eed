"""For the models: a general optimiser that shares no code with the product, and ways to falsify a proof."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize


def objective(A, W, U, V, rows, columns, ridge):
    return np.square(W * (A - rows[:, None] - columns - U @ V)).sum() + ridge * ((U**2).sum() + (V**2).sum())


def brute_force(A, W, k, offsets=None, ridge=0.0, nonnegative=False, starts=12):
    """The cost of a real fit, so never below the optimum."""
    (m, n), rng = A.shape, np.random.default_rng(0)
    ends = np.cumsum([m * k, k * n, m])

    def value_and_gradient(x):
        U, V, rows, columns = np.split(x, ends)
        U, V = U.reshape(m, k), V.reshape(k, n)
        G = -W * W * (A - rows[:, None] - columns - U @ V)
        slopes = (G @ V.T + ridge * U).ravel(), (U.T @ G + ridge * V).ravel(), G.sum(1), G.sum(0)
        return objective(A, W, U, V, rows, columns, ridge), 2 * np.concatenate(slopes)

    bounds = [(0 if nonnegative else None, None)] * ends[1]
    for side, count in (("rows", m), ("columns", n)):
        bounds += [(None, None) if offsets in (side, "both") else (0, 0)] * count
    options = {"ftol": 1e-12, "maxiter": 300}
    points = (rng.standard_normal(len(bounds)) + nonnegative for _ in range(starts))
    return min(minimize(value_and_gradient, x, jac=True, bounds=bounds, options=options).fun for x in points)


def changed(step, **changes):
    return replace(step, **{field: change(getattr(step, field)) for field, change in changes.items()})


def scale(record, field, factor):
    record[field] = (np.array(record[field]) * factor).tolist()
