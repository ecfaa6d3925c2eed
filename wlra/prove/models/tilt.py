"""Chooses the tilt: a slope of the penalty at the best fit, under which that fit is still stationary."""

from typing import NamedTuple

import numpy as np

from wlra.local.elimination import fitted_entries
from wlra.local.models.frame import Frame, Pair
from wlra.local.models.tangent import Tangent, without_offsets
from wlra.model.arrays import Floats
from wlra.runtime.clock import Clock

_SHRINKING_STEPS = 25


class Tilt(NamedTuple):
    """In the frame's units."""

    values: Floats
    raised: Floats | None
    excess: Floats
    """E with raised raised' <= ridge^2 I + ridge E E'. It has no columns if the ridge pays for the whole tilt."""


def choose_tilt(frame: Frame, pair: Pair, margin: float, clock: Clock) -> Tilt | None:
    objective, nothing = frame.objective, np.zeros((frame.shape[0], 0))
    if not (objective.ridge or (objective.nonnegative and not objective.offsets)):
        return None
    slopes = np.square(frame.weights) * frame.residual(pair)
    pushes = _sign_multipliers(frame, pair, slopes, clock) if objective.nonnegative else np.zeros(len(slopes))
    if not objective.ridge:
        return Tilt(-pushes, None, nothing) if pushes.any() else None
    tilt = without_offsets(frame, _within_ridge(frame, pair, slopes + pushes, clock) - pushes, clock) * (1 - margin)
    raised = tilt + pushes * (1 - margin)
    table = frame.matrix(raised).toarray()
    values, vectors = np.linalg.eigh(table @ table.T)
    over = values * (1 + margin) - frame.ridge**2
    excess = vectors[:, over > 0] * np.sqrt(over[over > 0] / frame.ridge)
    return Tilt(tilt, raised if pushes.any() else None, excess)


def _sign_multipliers(frame: Frame, pair: Pair, slopes: Floats, clock: Clock) -> Floats:
    """N >= 0 on the cells where U V = 0, such that the fit is about stationary, with no signs, under slopes + N."""
    from scipy.optimize import minimize

    U, V, _, _ = (np.ascontiguousarray(part) for part in frame.parts(pair))
    at, pushes = np.flatnonzero(fitted_entries(frame.rows, frame.columns, U, V) == 0), np.zeros(len(slopes))
    if not len(at):
        return pushes
    tangent, k, unit = Tangent(frame, pair, np.square(frame.weights)), U.shape[1], np.sqrt(pair.cost)
    rows, columns, weights = frame.rows[at], frame.columns[at], frame.weights[at] * unit
    of_rows, of_columns = frame.matrix(slopes) @ tangent.Q, frame.matrix(slopes).T @ tangent.P
    of_rows[:, :k] -= frame.ridge * U
    of_columns[:, :k] -= frame.ridge * V

    def lost(x: Floats) -> tuple[float, Floats]:
        """About what a step of each side alone could still gain, as a share of the cost."""
        total, gradient = 0.0, np.zeros(len(x))
        for sums, lines, features, inverse in (
            (of_rows.copy(), rows, tangent.Q[columns], tangent.by_row),
            (of_columns.copy(), columns, tangent.P[rows], tangent.by_column),
        ):
            np.add.at(sums, lines, (x * weights)[:, None] * features)
            step = np.einsum("jab,jb->ja", inverse, sums)
            total, gradient = total + np.vdot(step, sums), gradient + 2 * weights * (step[lines] * features).sum(1)
        return total / pair.cost, gradient / pair.cost

    def watch(_: Floats) -> None:
        if clock.expired:
            raise StopIteration

    options = {"maxiter": 400, "ftol": 1e-15, "gtol": 1e-11}
    bounds = [(0, None)] * len(at)
    found = minimize(
        lost, np.zeros(len(at)), jac=True, method="L-BFGS-B", bounds=bounds, options=options, callback=watch
    )
    pushes[at] = np.maximum(np.nan_to_num(found.x), 0.0) * weights
    return pushes


def _within_ridge(frame: Frame, pair: Pair, slopes: Floats, clock: Clock) -> Floats:
    """Near the slopes, with their part along the fit, and with a spectral norm of the ridge if that can be had.

    The nearer it is, the less noise the tilted table has. This is ADMM between the two conditions.
    """
    ridge, squares = frame.ridge, np.square(frame.weights)

    def norm(entries: Floats) -> float:
        table = frame.matrix(entries).toarray()
        return float(np.sqrt(max(np.linalg.eigvalsh(table @ table.T)[-1], 0.0)))

    def clipped(table: Floats) -> Floats:
        values, vectors = np.linalg.eigh(table @ table.T)
        over = values > ridge**2
        return table - (vectors[:, over] * (1 - ridge / np.sqrt(values[over]))) @ (vectors[:, over].T @ table)

    penalty = norm(slopes) / ridge
    if not penalty > 1 + 1e-7:
        return slopes
    nearness = np.minimum(np.median(squares) / squares, 1e8)
    shares = 1 / (nearness + 2 * penalty)
    tangent = Tangent(frame, pair, shares)
    least = tilt = slopes - tangent.removed_from(slopes, clock)
    prices = np.zeros(frame.shape)
    for _ in range(_SHRINKING_STEPS):
        if clock.expired:
            break
        table = frame.matrix(tilt).toarray() + prices
        inside = clipped(table)
        prices = table - inside
        aim = shares * (nearness * slopes + 2 * penalty * (inside - prices)[frame.rows, frame.columns])
        tilt = least + tangent.removed_from(aim - least, clock, 1e-4)
    tilt = least + tangent.removed_from(tilt - least, clock)
    # The iteration ends a little outside the ball. The least tilt, if it is inside, draws it back.
    ceiling = ridge * (1 + 1e-7)
    if norm(least) <= ceiling:
        return next(
            (mix for share in (1, 0.95, 0.8, 0.5) if norm(mix := least + share * (tilt - least)) <= ceiling), least
        )
    return tilt
