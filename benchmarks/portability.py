"""Whether a certificate made under one BLAS kernel verifies under the others: python benchmarks/portability.py [SOLVES]

Each of five OpenBLAS kernels solves a fifth of some tiny instances, whose weights span up to 12 decades, and checks the
certificates of the other four. Solves that prove nothing are not counted. It needs an x86 processor with AVX2.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import wlra
from wlra.errors import InvalidCertificate, MethodRefused

KERNELS = ("native", "Haswell", "Sandybridge", "Nehalem", "Prescott")


def instance(seed):
    rng = np.random.default_rng(seed)
    m, n, k = [(3, 4, 1), (3, 5, 1), (4, 5, 1), (3, 6, 2), (4, 5, 2), (4, 12, 1)][rng.integers(6)]
    # No matrix product, so that every kernel sees the same data.
    A = (rng.standard_normal((m, 1, k)) * rng.standard_normal((n, k))).sum(2)
    A += rng.choice([1, 1e-2, 1e-2, 1e-5]) * rng.standard_normal((m, n))
    classes = rng.random((2, 2))[np.ix_(np.arange(m) % 2, np.arange(n) % 2)]
    powers = [rng.random((m, n)), rng.random((m, n)) < 0.3, classes][rng.integers(3)]
    decades = int(rng.choice([1, 3, 6, 9, 12, 12]))
    W = 10.0 ** (decades * powers) * (rng.random((m, n)) >= rng.choice([0, 0, 0.1]))
    options = {"method": str(rng.choice(["auto", "auto", "subspace", "kernel"])), "eps": rng.choice([1e-2, 1e-4, 1e-6])}
    return A, W, {"rank": k, **options}, decades


def solve(folder, kernel, count):
    seeds, made = itertools.count(KERNELS.index(kernel), len(KERNELS)), {}
    while len(made) < count:
        A, W, options, _ = instance(seed := next(seeds))
        try:
            result = wlra.solve(A, weights=W, time_limit=0.5, workers=1, **options)
        except MethodRefused:
            continue
        if result.lower_bound > 0:
            made[seed] = result.certificate.to_json()
    (folder / f"{kernel}.json").write_text(json.dumps(made))


def check(folder, kernel, _count):
    outcomes = []
    for other in (other for other in KERNELS if other != kernel):
        for seed, text in json.loads((folder / f"{other}.json").read_text()).items():
            A, W, _, decades = instance(int(seed))
            try:
                wlra.verify(A, wlra.Certificate.from_json(text), weights=W)
                outcomes.append((decades, True))
            except InvalidCertificate as error:
                print(f"seed {seed}, solved under {other} and checked under {kernel}: {error}", flush=True)
                outcomes.append((decades, False))
    (folder / f"{kernel}.outcomes").write_text(json.dumps(outcomes))


def main(solves):
    with tempfile.TemporaryDirectory() as folder:
        for stage, kernel in itertools.product(("solve", "check"), KERNELS):
            environment = os.environ | ({} if kernel == "native" else {"OPENBLAS_CORETYPE": kernel})
            command = [sys.executable, __file__, stage, folder, kernel, str(solves // len(KERNELS))]
            subprocess.run(command, env=environment, check=True)
        outcomes = [pair for path in Path(folder).glob("*.outcomes") for pair in json.loads(path.read_text())]
    rejected = sum(not accepted for _, accepted in outcomes)
    steep = sum(decades == 12 for decades, _ in outcomes)
    print(f"{rejected} of {len(outcomes):,} checks rejected a true certificate; {steep} had weights over 12 decades.")
    return rejected > 0


if __name__ == "__main__":
    if len(sys.argv) == 5:
        {"solve": solve, "check": check}[sys.argv[1]](Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
    else:
        sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 500))
