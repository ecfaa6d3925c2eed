"""What given factors cost, and whether they fit exactly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wlra.check.arithmetic.ball import Ball
from wlra.check.arithmetic.hardware import require_standard_doubles
from wlra.model.arrays import Floats, Indices
from wlra.model.problem import Problem

EXACT_FIT_TOLERANCE = 1e-10
# Covers the one rounding between `Problem.weights` and the numbers as given, squared.
WEIGHT_SLACK = 2.0**-48
# Pricing with FLINT takes some microseconds a product.
_MOST_EXACT_PRODUCTS = 1_000_000


class Price(NamedTuple):
    cost: float
    at_least: float
    at_most: float
    exact_fit: bool
    rounding: float
    """How far, relatively and at most 1, arithmetic in doubles may be from the cost."""


def price(problem: Problem, U: Floats, V: Floats) -> Price:
    """In doubles; but with exact residuals where cancellation leaves fewer than three digits of the cost."""
    require_standard_doubles()
    rounded = _price(problem, U, V, _rounded_residuals)
    if rounded.rounding <= 1e-3 or rounded.exact_fit:
        return rounded
    if len(problem.values) * U.shape[1] <= _MOST_EXACT_PRODUCTS and np.isfinite(U).all() and np.isfinite(V).all():
        return _price(problem, U, V, _exact_residuals)._replace(rounding=rounded.rounding)
    return rounded._replace(cost=rounded.at_most)


def _rounded_residuals(values: Floats, left: Floats, right: Floats) -> Ball:
    return values - (Ball.of(left) * right).sum()


def _exact_residuals(values: Floats, left: Floats, right: Floats) -> Ball:
    """Each is worked out in rationals, and rounded once."""
    from flint import fmpq

    def nearest(number: Any) -> float:
        try:
            return int(number.p) / int(number.q)
        except OverflowError:
            return np.inf

    exact = np.frompyfunc(lambda number: fmpq(*number.as_integer_ratio()), 1, 1)
    residuals = exact(values) - (exact(left) * exact(right)).sum(1)
    return Ball.of(np.array([nearest(residual) for residual in residuals])) * 1.0  # The product covers one rounding.


def _price(problem: Problem, U: Floats, V: Floats, residuals: Callable[[Floats, Floats, Floats], Ball]) -> Price:
    total, misfit = Ball.of(0.0), np.empty(len(problem.values))
    step, columns = max(1, 100_000 // U.shape[1]), np.ascontiguousarray(V.T)
    with np.errstate(all="ignore"):
        for start in range(0, len(misfit), step):
            chunk = slice(start, start + step)
            residual = residuals(problem.values[chunk], U[problem.rows[chunk]], columns[problem.columns[chunk]])
            total = total + (residual * problem.weights[chunk]).squared().sum()
            misfit[chunk] = residual.magnitude()
        at_least, at_most = (total * (1 - WEIGHT_SLACK)).lower(), (total * (1 + WEIGHT_SLACK)).upper()
    rounding = 1 - max(float(at_least), 0.0) / float(at_most) if 0 < at_most < np.inf else 1.0
    return Price(float(total.mid), float(at_least), float(at_most), _is_exact(problem, misfit), float(rounding))


def _is_exact(problem: Problem, misfit: Floats) -> bool:
    """Entry by entry, since a rule on norms is fooled by one huge weight or value."""
    size = np.abs(problem.values)
    if misfit.max() > max(EXACT_FIT_TOLERANCE * size.max(), 2.0**-900):
        return False
    by_row = _lower_medians(problem.rows, size, problem.shape[0])[problem.rows]
    by_column = _lower_medians(problem.columns, size, problem.shape[1])[problem.columns]
    typical = np.minimum(by_row, by_column)
    scale = np.maximum(size, np.where(np.isfinite(typical), typical, 0.0))
    return bool((misfit <= np.maximum(EXACT_FIT_TOLERANCE * scale, 2.0**-900)).all())


def _lower_medians(lines: Indices, size: Floats, count: int) -> Floats:
    """For each line, the lower median of its nonzero sizes, or inf if it has none."""
    lines, size = lines[size > 0], size[size > 0]
    lengths = np.bincount(lines, minlength=count)
    ordered = np.append(size[np.lexsort((size, lines))], np.inf)
    return ordered[np.where(lengths > 0, np.cumsum(lengths) - lengths + (lengths - 1) // 2, -1)]
