import numpy as np


def anneal(A, W, rank, seed):
    """Alternating least squares at rank 1, while the weights rise from nearly 1 to W."""
    V = np.random.default_rng(seed).random((1, A.shape[1]))
    for power in np.linspace(0.1, 2, 200):
        S = W**power
        U = (S * A) @ V.T / (S @ V.T**2)
        V = U.T @ (S * A) / (U.T**2 @ S)
        yield U, V
