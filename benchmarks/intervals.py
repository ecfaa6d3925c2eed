"""How often 95% intervals hold the truth, on planted tables with uneven error bars and missing cells."""

import numpy as np
from printing import header, row
from scipy.optimize import linear_sum_assignment

import wlra

SHAPES = [(40, 12, 2), (150, 6, 2), (30, 30, 3)]
MODELS = {
    "plain": {},
    "column offsets": {"offsets": "columns"},
    "both offsets": {"offsets": "both"},
    "ridge": {"ridge": 1.0},
    "strong ridge, column offsets": {"ridge": 20.0, "offsets": "columns"},
    "non-negative": {"nonnegative": True},
    "non-negative, ridge": {"nonnegative": True, "ridge": 1.0},
}
TABLES = 30


def hits(m, n, k, model, rng):
    """For observed cells, missing cells, scores and loadings: whether each interval holds the noiseless fit's value."""
    U, V = rng.standard_normal((m, k)) * 1.6 ** -np.arange(k), rng.standard_normal((k, n))
    if model.get("nonnegative"):
        U, V = np.maximum(U, 0), np.maximum(V + 0.5, 0)
    truth, sigma = U @ V, 0.025 * 4 ** rng.random((m, n))
    seen = rng.random((m, n)) > 0.2
    clean, fit = (
        wlra.solve(np.where(seen, A, np.nan), sigma=sigma, rank=k, method="varpro", starts=3, **model)
        for A in (truth, truth + sigma * rng.standard_normal((m, n)))
    )
    likeness = fit.V @ clean.V.T / np.linalg.norm(clean.V, axis=1)
    same = linear_sum_assignment(np.abs(likeness), maximize=True)[1]
    signs = np.sign(likeness[np.arange(k), same])
    with np.errstate(invalid="ignore"):
        cells = np.abs(fit.fitted - truth) / fit.standard_errors
        scores = np.abs(fit.U * signs - clean.U[:, same]) / fit.score_errors
        loadings = np.abs(fit.V * signs[:, None] - clean.V[same]) / fit.loading_errors
    return [part[np.isfinite(part)] < 1.96 for part in (cells[seen], cells[~seen], scores, loadings)]


if __name__ == "__main__":
    header("model", "observed cells", "missing cells", "scores", "loadings")
    for name, model in MODELS.items():
        rng = np.random.default_rng(0)
        by_shape = [[hits(*shape, model, rng) for _ in range(TABLES)] for shape in SHAPES]
        shares = np.array([[np.concatenate(kind).mean() for kind in zip(*found, strict=True)] for found in by_shape])
        row(name, *(f"{kind.min():.1%} to {kind.max():.1%}" for kind in shares.T))
