from wlra_cli.details import detail_fields, polynomial_text


def test_a_polynomial_is_printed_whole_or_abridged():
    assert polynomial_text([135, -191]) == "135 x - 191"
    assert polynomial_text([-1, 0, 1, -1]) == "- x^3 + x - 1"
    huge = polynomial_text([12345 * 10**6000, -(10**5999), 7, 7, 3])
    assert "degree 4" in huge and "6,005 digits" in huge and "1.2345e6004 x^4 - 1.0000e5999 x^3 + ... + 3" in huge


def test_critical_points_and_search_steps_get_a_line_each():
    points = [{"cost": at + 0.5, "kind": "saddle", "vector": [1.0, -2.0]} for at in range(25)]
    lines = [line for _, line in detail_fields({"critical_points": points})]
    assert lines[1].split() == ["0.5", "saddle", "1", "-2"] and lines[-1].startswith("and 5 more")
    steps = [{"cost": 121.5, "answer": "unsat", "seconds": 0.04, "lower": 121.5, "upper": None}]
    assert detail_fields({"binary_search": steps})[1][1].split() == ["1", "121.5", "unsat", "[121.5,", "?]", "0.04"]
    assert detail_fields({"binary_search": steps, "verifier": "subspace"})[0][1] == "1; --json lists them"


def test_a_shape_is_printed_and_what_is_unknown_is_not():
    details = {"sketched_shape": (4, 9), "tried": ["spectral"], "optimum": None}
    assert detail_fields(details) == [("sketched shape", "4 x 9")]
