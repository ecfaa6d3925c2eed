"""A true certificate verifies under other rounding, and checking leaves the process as it was."""

import os
import subprocess
import sys
import threading
from fractions import Fraction
from pathlib import Path

import numpy as np
from flint import ctx
from stored_arrays import arrays_in

import wlra
from polysys.precision import working_precision
from wlra.check.arithmetic.ball import Ball, tight_radii
from wlra.check.arithmetic.ordered import ORDERED

STORED = Path(__file__).parents[1] / "stored"
VERIFY = """
import sys, numpy, wlra
table = numpy.load(sys.argv[1])
for path in sys.argv[2:]:
    print(wlra.verify(table["A"], wlra.Certificate.from_json(open(path).read()), weights=table["W"]).lower_bound)
"""


def test_certificates_for_weights_over_12_decades_verify_under_another_blas(tmp_path):
    """The stored one is of version 1, and was made under OpenBLAS's Haswell kernel."""
    table, paths = arrays_in(STORED / "other_blas/table.npz"), [STORED / "other_blas/certificate.json"]
    for method in ("auto", "spectral"):
        result = wlra.solve(table["A"], weights=table["W"], rank=1, method=method, time_limit=0.5, workers=1)
        paths.append(tmp_path / method)
        paths[-1].write_text(result.certificate.to_json())
    command = [sys.executable, "-c", VERIFY, STORED / "other_blas/table.npz", *paths]
    done = subprocess.run(command, env=os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}, capture_output=True, text=True)
    assert [float(bound) > 0 for bound in done.stdout.split()] == [True] * 3, done.stderr


def test_tight_radii_are_narrower_and_still_hold_the_truth():
    rng, exact = np.random.default_rng(0), np.vectorize(Fraction, otypes=[object])
    x, y = 1 + rng.random((2, 40, 3)) / 100
    for work in (lambda x, y: x * y, lambda x, y: x / y - y, lambda x, y: x @ y.T, lambda x, y: (x + y).sum(1)):
        with tight_radii():
            ball = work(Ball.of(x), Ball.of(y))
        assert np.all(np.abs(work(exact(x), exact(y)) - exact(ball.mid)) <= exact(ball.radius))
        assert np.all(ball.radius < 0.51 * work(Ball.of(x), Ball.of(y)).radius)


def test_the_ordered_algebra_agrees_with_numpy():
    left, right = np.random.default_rng(0).standard_normal((2, 5, 3, 3))
    gram = left @ left.swapaxes(1, 2) + np.eye(3)
    assert np.allclose(ORDERED.product(left, right), left @ right) and np.allclose(ORDERED.total(left), left.sum(-1))
    assert np.allclose(ORDERED.inverse(gram), np.linalg.inv(gram))


def test_flints_precision_is_left_as_found_by_threads_that_cross():
    folder, before, seen = STORED / "version1/tree", ctx.prec, []
    A, W = (np.loadtxt(folder / name, delimiter=",") for name in ("A.csv", "W.csv"))

    def verify():
        seen.append(wlra.verify(A, wlra.load(folder), weights=W, exact=True).gap < 1e-4)

    def compute(bits):
        for _ in range(20):
            with working_precision(bits):
                threading.Event().wait(0.001)  # Gives way to the other threads.
                seen.append(ctx.prec == bits)

    threads = [threading.Thread(target=job) for job in (verify, verify, lambda: compute(70), lambda: compute(80))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seen == [True] * 42 and ctx.prec == before
