"""Standard errors, from the fit linearised at its optimum (docs/analysis.md)."""

import numpy as np

from wlra.analysis.basis import is_orthogonal
from wlra.analysis.lines import by_row, lacks_a_direction, regress
from wlra.model.arrays import Floats
from wlra.model.factors import Factors
from wlra.model.findings import Uncertainty
from wlra.model.problem import Problem

# With k unknowns a line: the numbers to keep, (m + n) k^2, and the work, k^2 for each observed cell.
MOST_NUMBERS, MOST_WORK = 1e7, 3e9


def uncertainty(problem: Problem, fit: Factors, scales: Floats, noise: float) -> Uncertainty | None:
    """None past the limits."""
    objective, (m, n), k = problem.objective, problem.shape, len(fit.V)
    square, observed = (k + bool(objective.offsets)) ** 2, len(problem.values)
    if (m + n) * square > max(MOST_NUMBERS, 4 * observed) or observed * square > MOST_WORK:
        return None
    U, V = fit.regressors(objective)
    table = by_row(problem, problem.values)
    row_roots = regress(table, V, objective.ridge, k).roots
    column_roots = regress(table.transposed, U, objective.ridge, k).roots
    scores, loadings = _variances(row_roots, k), _variances(column_roots, k)
    if not (objective.ridge or objective.nonnegative) and is_orthogonal(fit, scales):
        scores, loadings = _in_the_canonical_basis(problem, fit, scales, row_roots, scores, loadings)
    if not objective.ridge:
        scores[lacks_a_direction(row_roots)] = np.nan
        loadings[lacks_a_direction(column_roots)] = np.nan
    return Uncertainty(noise, row_roots, column_roots, noise * np.sqrt(scores), noise * np.sqrt(loadings.T))


def _variances(roots: Floats, k: int) -> Floats:
    return np.square(roots[:, :, :k]).sum(axis=1)


def _in_the_canonical_basis(
    problem: Problem, fit: Factors, scales: Floats, row_roots: Floats, scores: Floats, loadings: Floats
) -> tuple[Floats, Floats]:
    """From each factor's variances given the other, those when both are estimated and the basis is then fixed.

    For a complete table whose weights depend on the column alone, these are the first-order variances of an SVD.
    """
    (U, V), k = fit.regressors(problem.objective), len(fit.V)
    # A column learns from a cell only what the cell's own row does not absorb.
    leverages = np.zeros(len(problem.rows))
    for start in range(0, len(leverages), step := 1 + 1_000_000 // row_roots[0].size):
        at = slice(start, start + step)
        mapped = np.einsum(
            "eab,eb->ea", row_roots[problem.rows[at]], V[problem.columns[at]] * problem.weights[at, None]
        )
        leverages[at] = np.square(mapped).sum(axis=1)
    table = by_row(problem, problem.values).reweighted(problem.weights * np.sqrt(np.clip(1 - leverages, 1e-12, 1)))
    # The basis takes up whatever part of a change lies in the span of the loadings.
    outside = 1 - np.square(np.linalg.qr(V * scales[:, None]).Q).sum(axis=1)
    loadings = np.square(outside)[:, None] * _variances(regress(table.transposed, U).roots, k)

    # Noise turns component a towards b by (s_a e_ab + s_b e_ba) / (s_a^2 - s_b^2), with e_ab = u_a' E v_b.
    unit = np.abs(fit.U).max()
    energies = np.square(fit.U / unit)
    pushes, sizes = energies.T @ (scores / unit / unit), energies.sum(axis=0)
    turns = (pushes + pushes.T) / np.square(sizes[:, None] - sizes)
    turns = np.fmin(turns, 1) * (1 - np.eye(k))
    return scores + np.square(fit.U) @ turns, loadings + np.square(fit.V.T) @ turns
