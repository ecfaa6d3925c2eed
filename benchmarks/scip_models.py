"""SCIP's side of the comparison: in each chart, show that nothing costs less than a cutoff just under the optimum."""

import math
import time
from itertools import combinations

import numpy as np
from pyscipopt import Model, quicksum


def determinant(rows):
    if len(rows) == 1:
        return rows[0][0]
    rest = [row[1:] for row in rows]
    return sum((-1) ** i * row[0] * determinant(rest[:i] + rest[i + 1 :]) for i, row in enumerate(rows))


def add_factors(model, U, pivots, A, W, cutoff):
    """X = U V. The pivot rows of U are the identity, so the cutoff bounds V."""
    squares = []
    for j in range(A.shape[1]):
        room = [math.sqrt(cutoff) / W[i, j] for i in pivots]
        v = [model.addVar(lb=A[i, j] - r, ub=A[i, j] + r) for i, r in zip(pivots, room, strict=True)]
        for i, row in enumerate(U):
            residual = model.addVar(lb=-math.sqrt(cutoff), ub=math.sqrt(cutoff))
            model.addCons(residual == W[i, j] * (A[i, j] - quicksum(u * x for u, x in zip(row, v, strict=True))))
            squares.append(residual * residual)
    cost = model.addVar(lb=0)
    model.addCons(quicksum(squares) <= cost)
    return cost


def add_eliminated(model, U, pivots, A, W, cutoff):
    """cost_j p'G_j p >= p'N_j p, with p the minors of U, none of which exceeds the pivots' own."""
    m, k = len(U), len(pivots)
    p = {}
    for rows in combinations(range(m), k):
        p[rows] = determinant([U[i] for i in rows])
        if len(set(rows) - set(pivots)) > 1:
            minor = model.addVar(lb=-1, ub=1)
            model.addCons(minor == p[rows])
            p[rows] = minor
    costs = []
    for a, w in zip(A.T, W.T, strict=True):
        squared = {rows: np.prod(w[list(rows)] ** 2) for size in (k, k + 1) for rows in combinations(range(m), size)}
        unit = squared[pivots]
        gram = quicksum(squared[rows] / unit * minor * minor for rows, minor in p.items())
        wedge = quicksum(
            squared[J] / unit * sum((-1) ** t * a[i] * p[J[:t] + J[t + 1 :]] for t, i in enumerate(J)) ** 2
            for J in combinations(range(m), k + 1)
        )
        costs.append(model.addVar(lb=0, ub=cutoff))
        model.addCons(costs[-1] * gram >= wedge)
    return quicksum(costs)


def seconds_to_close(A, W, k, optimum, name, limit, eps=1e-4):
    """CPU seconds over all charts, or None if the limit came first. Building the models is not counted."""
    cutoff, spent = optimum / (1 + eps), 0.0
    for pivots in combinations(range(len(A)), k):
        model = Model()
        model.hideOutput()
        model.setParams({"timing/clocktype": 1, "limits/time": max(limit - spent, 0.0), "limits/gap": eps})
        U = [[float(i == row) if i in pivots else model.addVar(lb=-1, ub=1) for row in pivots] for i in range(len(A))]
        model.setObjective({"factors": add_factors, "eliminated": add_eliminated}[name](model, U, pivots, A, W, cutoff))
        model.setObjlimit(cutoff)
        started = time.process_time()
        model.optimize()
        spent += time.process_time() - started
        if model.getStatus() not in ("infeasible", "optimal", "gaplimit"):
            return None
    return spent
