import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from wlra.errors import InputError
from wlra.model.centering import centered
from wlra.model.inputs import as_problem

FRAME = pd.DataFrame([[1.0, 0.0], [3.0, np.nan]], index=["p", "q"], columns=["x", "y"])


@pytest.mark.parametrize(
    "table",
    [
        [[1, 0], [3, None]],
        np.array([[1, 0], [3, np.nan]], dtype=np.float32),
        np.ma.masked_equal([[1, 0], [3, -99]], -99),
        FRAME,
        FRAME.astype("Int64"),
        scipy.sparse.csr_array(([1, 0, 3], ([0, 0, 1], [0, 1, 0]))),
        scipy.sparse.coo_matrix(([3, 0, 1], ([1, 0, 0], [0, 1, 0]))),
    ],
)
def test_every_container_keeps_a_zero_and_marks_the_missing_cell(table):
    problem = as_problem(table, rank=1, sigma=0.5)
    assert_array_equal(problem.A, [[1, 0], [3, 0]])
    assert_array_equal(problem.W, [[2, 2], [2, 0]])


def test_frames_keep_their_labels_and_are_aligned():
    weights = pd.DataFrame([[9, 4], [2, 1]], index=["q", "p"], columns=["y", "x"])
    problem = as_problem(FRAME, rank=1, weights=weights)
    assert (problem.row_labels, problem.column_labels) == (("p", "q"), ("x", "y"))
    assert_array_equal(problem.W, [[1, 2], [4, 0]])
    with pytest.raises(InputError, match="'q' is only in A"):
        as_problem(FRAME, rank=1, weights=weights.rename(index={"q": "r"}))


@pytest.mark.parametrize("weights", [scipy.sparse.csr_array([[2, 0], [3, 4]]), np.ma.masked_equal([[2, 7], [3, 4]], 7)])
def test_an_absent_or_masked_weight_leaves_the_cell_out(weights):
    assert_array_equal(as_problem(np.ones((2, 2)), rank=1, weights=weights).W, [[2, 0], [3, 4]])


def test_sparse_input_is_never_made_dense():
    table = scipy.sparse.coo_array(([1.0, 2.0], ([0, 999_999], [5, 999_999])), shape=(10**6, 10**6))
    assert as_problem(table, rank=1, weights=table * 3).weights.tolist() == [3, 6]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (np.array([[1j, 2]]), {}, "complex"),
        ([[1, 2j]], {}, "row 1, column 2"),
        ([[1, "2"]], {}, "row 1, column 2 is '2'"),
        (np.array([["1", "2"]]), {}, "text"),
        (FRAME.assign(name=["a", "b"]), {}, "column 'name'"),
        (FRAME.assign(day=pd.to_datetime(["2020-01-01"] * 2)), {}, "column 'day'"),
        ([[0.5, 2**53 + 1]], {}, "cannot hold"),
        ([[1, 10**400]], {}, "cannot hold"),
        (np.array([[1, 2**63 - 1]]), {}, "cannot hold"),
        (FRAME.assign(big=[2**53 + 1, 1]), {}, "cannot hold"),
        ([[1, 2], [3]], {}, "matrix"),
        ([1, 2], {}, "matrix"),
        ([[]], {}, "matrix"),
        ([[1, np.inf]], {}, "row 1, column 2 is inf"),
        ([[1, 2]], {"weights": [[1, 2, 3]]}, "shapes differ"),
        ([[1, 2]], {"weights": [[1, -2]]}, "negative"),
        ([[1, 2]], {"weights": 1, "sigma": 1}, "only one"),
        ([[1, 2]], {"sigma": scipy.sparse.csr_array([[1, 0]])}, "row 1, column 2"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        as_problem(table, rank=1, **options)


def test_a_large_integer_that_a_double_holds_is_accepted():
    assert as_problem([[2**60, 1]], rank=1).values[0] == 2**60


def test_centring_leaves_constant_and_empty_columns_at_zero():
    weights = np.array([[3e100, 1, 1], [7e100, 1, 1], [1.1e100, 1, 1]])
    problem, means = centered(as_problem([[0.1, None, 1], [0.1, None, 2], [0.1, None, 6]], rank=1, weights=weights))
    assert means.tolist() == [0.1, 0, 3]
    assert_array_equal(problem.A, [[0, 0, -2], [0, 0, -1], [0, 0, 3]])


def test_plain_input_loads_neither_pandas_nor_scipy():
    code = "import sys, wlra.model.inputs as i; i.as_problem([[1]], rank=1); print({'pandas','scipy'}&{*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
