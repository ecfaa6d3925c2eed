"""Independent answers for the bounds to be held against. Nothing here uses the product's searches or checker."""

from fractions import Fraction

import numpy as np
from scipy.optimize import minimize


def subspace_costs(A, W, bases):
    """The least cost on each of a batch of subspaces, by plain least squares on every column."""
    scaled = W.T[None, :, :, None] * bases[:, None]
    targets = (W * A).T[None, :, :, None]
    return np.square(targets - scaled @ (np.linalg.pinv(scaled, rcond=1e-13) @ targets)).sum((1, 2, 3))


def _bases(directions, m, k):
    """In 2 or 3 dimensions a subspace is a direction, or the plane normal to one."""
    if k == 1:
        return directions[:, :, None]
    assert (m, k) == (3, 2)
    return np.linalg.svd(directions[:, :, None])[0][:, :, 1:]


def brute_force(A, W, k, points=1500):
    """The cost of a real point, from a dense scan of the sphere and a polish of its best few: never below OPT."""
    m = len(A)
    directions = np.random.default_rng(0).standard_normal((points, m))
    costs = subspace_costs(A, W, _bases(directions, m, k))
    unit = costs.min() or 1.0

    def cost(direction):
        return subspace_costs(A, W, _bases(direction[None], m, k))[0] / unit

    options = {"xatol": 1e-5, "fatol": 1e-9, "maxfev": 250}
    return unit * min(
        minimize(cost, directions[at], method="Nelder-Mead", options=options).fun for at in costs.argsort()[:2]
    )


def exact_cost(A, W, U, V):
    """The cost of given factors, in rational arithmetic."""
    A, W, U, V = (np.vectorize(Fraction)(matrix) for matrix in (A, W, U, V))
    return ((W * (A - U @ V)) ** 2).sum()


def noisy(seed, m, n, missing=0.0, spread=5.0):
    """Gaussian values, under weights spread over the given factor."""
    rng = np.random.default_rng(seed)
    return rng.standard_normal((m, n)), spread ** rng.random((m, n)) * (rng.random((m, n)) >= missing)


def planted(seed, m, n, k, noise=0.3, missing=0.0):
    rng = np.random.default_rng(seed)
    A, W = noisy(seed + 1, m, n, missing)
    return rng.standard_normal((m, k)) @ rng.standard_normal((k, n)) + noise * A / np.maximum(W, 1), W


def two_classes(seed, m, n, k, classes=2):
    """Weights with few distinct rows and columns, up to scale."""
    rng = np.random.default_rng(seed)
    W = rng.uniform(1, 5, (classes, classes))[np.ix_(np.arange(m) % classes, np.arange(n) % classes)]
    A = rng.standard_normal((m, k + 1)) @ rng.standard_normal((k + 1, n)) + 0.5 * rng.standard_normal((m, n))
    return A, W * rng.uniform(1, 2, n) * rng.uniform(1, 2, (m, 1))
