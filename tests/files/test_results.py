import json
import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from wlra.errors import InputError, InvalidCertificate
from wlra.files.results import load_certificate, load_result, result_fields, save_result
from wlra.files.tables import read_table
from wlra.files.writing import json_text
from wlra.model.inputs import as_problem
from wlra.model.settings import Settings
from wlra.solver import verify_problem
from wlra.tasks.ranks import solve_centered

FRAME = pd.DataFrame([[1, 2, None], [3, 4, None], [5, 7.5, None]], ["007", "a,b", 'c"'], ["1990", "é", "z"])
PROBLEM = as_problem(FRAME, rank=1)


@pytest.fixture(scope="module")
def result():
    return solve_centered(PROBLEM, Settings(), center=False)


def test_a_result_survives_saving_and_loading(result, tmp_path):
    save_result(result, tmp_path)
    loaded = load_result(tmp_path)
    assert json_text(result_fields(loaded)) == json_text(result_fields(result))
    assert_array_equal(loaded.fitted, result.fitted)
    assert verify_problem(PROBLEM, loaded.certificate).lower_bound >= result.lower_bound > 0
    fitted = read_table(tmp_path / "fitted.csv")
    assert_array_equal(fitted.dense(), result.fitted)
    assert (fitted.row_labels, fitted.column_labels) == (loaded.row_labels, loaded.column_labels)
    assert loaded.row_labels == tuple(FRAME.index)


def test_a_failed_write_leaves_the_earlier_files_and_no_draft(result, tmp_path, monkeypatch):
    (tmp_path / "U.csv").write_text("earlier")
    flushed = []

    def fill_the_disk(descriptor):
        flushed.append(descriptor)
        if len(flushed) == 3:
            raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save_result(result, tmp_path, force=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"U.csv": "earlier"}


@pytest.mark.parametrize(("change", "message"), [({"version": 2}, "reads"), ({"lower_bound": 9.0}, "lower bound")])
def test_an_edited_record_is_refused(result, tmp_path, change, message):
    save_result(result, tmp_path)
    path = tmp_path / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load_result(tmp_path)


@pytest.mark.parametrize("name", ["result.json", "certificate.json"])
def test_damage_gives_a_clear_error_or_changes_no_number(result, tmp_path, name):
    save_result(result, tmp_path)
    whole, rng, refused = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(whole) - 1, size=100):
        for content in (whole[:at], whole[:at] + bytes([rng.choice(list(b'07"x[}\xff'))]) + whole[at + 1 :]):
            (tmp_path / name).write_bytes(content)
            try:
                loaded = load_result(tmp_path)
                assert (loaded.cost, loaded.lower_bound) == (result.cost, result.lower_bound)
            except InputError:
                refused += 1
    assert refused >= 150


def test_a_certificate_that_is_not_text_is_invalid(tmp_path):
    (tmp_path / "certificate.json").write_bytes(b"\xff\xfe")
    with pytest.raises(InvalidCertificate, match="UTF-8"):
        load_certificate(tmp_path)
