"""Rank 10 of 5,000 x 5,000 PSD matrices from a sample of their entries, beside adaptive and uniform sampling.

python benchmarks/psd_approximation.py [SEEDS]
"""

import sys
import time
from functools import partial

import numpy as np
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from wlra.approximate.entries import kernel_entries, median_distance
from wlra.approximate.psd import psd_approximation

N, RANK, EPS = 5000, 10, 0.25


def gaussian_kernel(n, narrowing=1):
    points = np.random.default_rng(0).normal(size=(n, 5))
    return kernel_entries(points, "gaussian", median_distance(points) / narrowing)


def matrices():
    everything = np.arange(N)
    yield "Gaussian kernel, narrow", gaussian_kernel(N, 4)(everything, everything)
    A = gaussian_kernel(N)(everything, everything)
    yield "Gaussian kernel", A
    heavy = np.random.default_rng(1).choice(N, 5, replace=False)
    A[heavy, heavy] += 2000
    yield "five heavy rows", A
    A, block = np.eye(N), np.random.default_rng(2).choice(N, 100, replace=False)
    A[np.ix_(block, block)] = 1
    yield "a block hidden in the identity", A


def ours(A, seed, **options):
    result = psd_approximation(lambda i, j: A[np.ix_(i, j)], N, rank=RANK, eps=EPS, seed=seed, **options)
    return result.U, result.V, result.entries_read, (result.cost_estimate, result.cost_standard_error)


def uniform_nystrom(A, seed):
    chosen = np.random.default_rng(seed).choice(N, 750, replace=False)
    values, vectors = np.linalg.eigh(A[np.ix_(chosen, chosen)])
    kept = values > 1e-10 * values[-1]
    root = A[chosen].T @ (vectors[:, kept] / np.sqrt(values[kept]))
    U = root @ np.linalg.eigh(root.T @ root)[1][:, -RANK:]
    return U, U.T, N * len(chosen), None


def main(seeds):
    methods = {"ridge": ours, "ridge, PSD": partial(ours, psd=True), "adaptive": partial(ours, method="adaptive")}
    for title, A in matrices():
        total = np.vdot(A, A)
        best = total - (eigsh(A, RANK, return_eigenvectors=False) ** 2).sum()
        print(f"\n{title}\n{'method':12}{'CPU s':>7}{'read':>8}{'worst ratio':>13}{'within 1.25':>13}{'in 2 s.e.':>11}")
        for name, method in (methods | {"uniform": uniform_nystrom}).items():
            seconds, ratios, covered, runs = [], [], 0, min(seeds, 2) if name == "adaptive" else seeds
            for seed in range(runs):
                started = time.process_time()
                U, V, read, estimate = method(A, seed)
                seconds.append(time.process_time() - started)
                cost = total - 2 * np.vdot(U, A @ V.T) + np.vdot(U.T @ U, V @ V.T)
                ratios.append(cost / best)
                covered += bool(estimate) and abs(estimate[0] - cost) <= 2 * estimate[1]
            within, cover = (
                f"{sum(ratio <= 1 + EPS for ratio in ratios)}/{runs}",
                f"{covered}/{runs}" if estimate else "",
            )
            print(f"{name:12}{np.median(seconds):7.2f}{read / N**2:8.1%}{max(ratios):13.3f}{within:>13}{cover:>11}")
    print()
    for n in (2500, 5000, 10_000, 20_000, 40_000):
        read = psd_approximation(gaussian_kernel(n), n, rank=RANK, eps=EPS).entries_read
        print(f"n = {n:6}: {read / n:.0f} entries a point")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else 10)
