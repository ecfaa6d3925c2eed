"""Weighted PCA as a scikit-learn transformer."""

from numbers import Integral
from typing import Any

import numpy as np

from wlra.errors import InputError
from wlra.model.arrays import Floats
from wlra.model.inputs import as_problem
from wlra.model.problem import Problem
from wlra.model.settings import Settings
from wlra.tasks.ranks import solve_centered

try:
    from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data
except ImportError as error:
    raise ImportError(
        "WeightedPCA needs the extra wlra[sklearn]; install it with: pip install 'scikit-learn>=1.6'"
    ) from error

_CELLS_AT_ONCE = 1_000_000


class WeightedPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Minimise sum (W * (X - mean_ - scores @ components_))**2, with a proved lower bound.

    NaN in X is missing. `fit`, `transform` and `fit_transform` take one of `weights` (W, which plays the part of
    1/sigma), `sigma` or `inverse_variance`, of X's shape. With `center`, `mean_` holds the weighted column means,
    and the proof is for X - mean_.

    Fitted attributes: `components_` (orthonormal rows, ordered by `singular_values_`, each with its largest entry
    positive), `mean_`, `cost_`, `lower_bound_`, `gap_`, `status_`, and `result_`, which holds the certificate.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        center: bool = True,
        eps: float = 1e-4,
        time_limit: float = 60.0,
        method: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.eps = eps
        self.time_limit = time_limit
        self.method = method
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, weights: Any = None, sigma: Any = None, inverse_variance: Any = None
    ) -> "WeightedPCA":
        X = self._validated(X, reset=True)
        problem = as_problem(X, rank=self.n_components, weights=weights, sigma=sigma, inverse_variance=inverse_variance)
        m, n = problem.shape
        if problem.rank > min(m, n):
            raise InputError(f"n_components={problem.rank} must not exceed n_samples={m} or n_features={n}")
        seed = self.random_state
        seed = int(seed) if isinstance(seed, Integral) else int(check_random_state(seed).randint(2**31 - 1))
        settings = Settings(eps=self.eps, time_limit=self.time_limit, method=self.method, seed=seed)
        result = solve_centered(problem, settings, self.center)

        self.mean_ = result.column_offsets
        basis = np.linalg.qr(result.V.T).Q.T
        _, self.singular_values_, turn = np.linalg.svd(_scores(problem, self.mean_, basis), full_matrices=False)
        components = turn @ basis
        largest = np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1)
        self.components_ = components * np.sign(largest)
        self.n_components_ = self._n_features_out = problem.rank
        self.result_, self.status_ = result, result.status
        self.cost_, self.lower_bound_, self.gap_ = result.cost, result.lower_bound, result.gap
        return self

    def transform(self, X: Any, *, weights: Any = None, sigma: Any = None, inverse_variance: Any = None) -> Floats:
        """Each row's weighted least-squares scores; the shortest ones, where its observed cells leave a choice."""
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        if np.isnan(np.asarray(X, dtype=float)).all():
            return np.zeros((len(X), self.n_components_))
        problem = as_problem(X, rank=1, weights=weights, sigma=sigma, inverse_variance=inverse_variance)
        return _scores(problem, self.mean_, self.components_)

    def fit_transform(
        self, X: Any, y: Any = None, *, weights: Any = None, sigma: Any = None, inverse_variance: Any = None
    ) -> Floats:
        """Fit, then transform, with the same weights in both steps."""
        given = {"weights": weights, "sigma": sigma, "inverse_variance": inverse_variance}
        return self.fit(X, **given).transform(X, **given)

    def inverse_transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return check_array(X) @ self.components_ + self.mean_

    def _validated(self, X: Any, reset: bool) -> Any:
        """Apply scikit-learn's checks, but keep a frame's labels and an array's mask, which they would drop."""
        if np.ma.isMaskedArray(X):
            X = np.ma.where(np.ma.getmaskarray(X), np.nan, X.data).data
        checked = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", dtype=np.float64)
        return type(X)(checked, index=X.index, columns=X.columns) if hasattr(X, "iloc") else checked

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _scores(problem: Problem, means: Floats, basis: Floats) -> Floats:
    step = max(1, _CELLS_AT_ONCE // basis.size)
    scores = []
    for start in range(0, problem.shape[0], step):
        A, W = problem.A[start : start + step], problem.W[start : start + step]
        scores.append(np.einsum("ikj,ij->ik", np.linalg.pinv(W[:, :, None] * basis.T), W * (A - means)))
    return np.concatenate(scores)
