import itertools
import random
import re

import pytest
import z3
from flint import fmpq
from random_systems import random_polynomial

from polysys import AnyOf, SmtLibError, System, constraint, decide, read_smtlib, variable, write_smtlib
from polysys.deadline import NEVER, Deadline, OutOfTime
from polysys.smtlib_screen import screen
from polysys.z3_process import run_z3

DECLARED = "(declare-fun x () Real)\n(declare-const y Real)\n"


def assert_same_as_z3(system, text):
    formula = z3.And(*z3.parse_smt2_string(text))
    for a, b in itertools.product(range(-2, 3), repeat=2):
        value = z3.simplify(z3.substitute(formula, (z3.Real("x"), z3.RealVal(a)), (z3.Real("y"), z3.RealVal(b))))
        assert system.holds_at({"x": fmpq(a), "y": fmpq(b)}) == z3.is_true(value), (a, b)


@pytest.mark.parametrize(
    "body",
    [
        "(assert (< (- x y 1) (- x) (/ y 2 0.25)))",
        "(assert (let ((x y) (y x)) (let ((x (* x x))) (> x y))))",
        "(assert (and (let ((x 1.0)) (> x y)) (< x 1)))",
        "(assert (distinct x y 1))",
        "(define-sort R () Real)(define-fun f ((a R)) R (* a (as y R)))(assert (> (f (as x Real)) 1))",
        "(assert (=> (> x 0) (> y 0) (= x y)))",
        "(assert (xor (> x 0) (> y 0) (= x y)))",
        "(assert (not (= (>= x 0) (>= y 0))))",
        "(assert (ite (> x 0) (> y x) (or false (not (<= -1.5 y 1)))))",
        "(define-fun f ((y Real)) Real (* y y x))(assert (! (> (f x) (f |y|)) :named a))",
        '(set-info :source |a ) ;\n|) (echo "a "" (") ; (assert false)\n(assert (= x y))',
    ],
)
def test_scripts_mean_what_z3_takes_them_to_mean(body):
    assert_same_as_z3(read_smtlib(DECLARED + body), DECLARED + body)


@pytest.mark.parametrize("seed", range(8))
def test_written_systems_read_back_here_and_in_z3(seed):
    rng = random.Random(seed)
    parts = [constraint(random_polynomial(rng, 4)[0], rng.choice(["<", ">=", "!="]), fmpq(-1, 3)) for _ in range(3)]
    system = System([AnyOf(parts[:2]), AnyOf(parts[1:])], ["x", "y"])
    text = write_smtlib(system, comment="two\n(assert false)")
    assert_same_as_z3(system, text)
    assert_same_as_z3(read_smtlib(text), text)


def test_any_name_can_be_written():
    names = ["a b", "t5", "t6", "and", "x|) (assert false", "1", "+", "v3", "abs", "@a", ".a", "Real", "exit", "é", ""]
    system = System([constraint((variable(name) + 1) ** 2, "=", at) for at, name in enumerate(names)])
    solver = z3.Solver()
    solver.from_string(write_smtlib(system))
    assert solver.check() == z3.sat
    written = read_smtlib(write_smtlib(system)).variables
    assert len(written) == len(names) and set(written) & set(names) == {"a b", "t5", "t6", "1", "v3"}


def test_a_script_cannot_make_z3_touch_other_files(tmp_path):
    log, other = tmp_path / "log", tmp_path / "other.smt2"
    other.write_text("(assert false)")
    options = "".join(f'(set-option :{kind}-output-channel "{log}")' for kind in ("regular", "diagnostic"))
    assert len(read_smtlib(DECLARED + options + '(echo "a")(assert (> x 0))').constraints) == 1
    # z3 takes #| |# for a comment and \\| for an escape, so it would split these into other commands than we do.
    for body in ('(include "{}")', '(assert #| ( |# true) (include "{}"))', '(assert |a\\| |) (include "{}") |)'):
        with pytest.raises(SmtLibError):
            read_smtlib(DECLARED + body.format(other))
    screened = screen(f'{DECLARED}(assert (set-option :trace "{log}") (include |{other}|))', NEVER)
    assert not re.search(r'set-option|trace|include|["|#]', screened.script) and not log.exists()


def test_reading_stops_at_the_deadline_while_z3_expands_definitions():
    doubling = "".join(f"(define-fun f{i + 1} ((a Real)) Real (+ (f{i} (+ a 1)) (f{i} (* a a))))" for i in range(60))
    script = screen(f"(define-fun f0 ((a Real)) Real a){doubling}", NEVER).script
    polls = itertools.count()
    with pytest.raises(OutOfTime):
        run_z3("parse", script, Deadline(stop=lambda: next(polls) > 3))


def test_a_real_ite_chooses_its_branch():
    absolute = DECLARED + "(assert (= y (ite (< x 0) (- x) x)))"
    assert decide(read_smtlib(absolute + "(assert (< y 0))"), "numeric").answer == "unsat"
    assert decide(read_smtlib(absolute + "(assert (= x (- 3)))"), "numeric").witness["y"] == 3


def test_deep_nesting_is_read():
    text = DECLARED + "(assert (= y " + "(+ x " * 5000 + "1" + ")" * 5002
    assert read_smtlib(text).holds_at({"x": fmpq(1), "y": fmpq(5001)})


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("(assert (> x 0)\n(check-sat)", 3, "never closed"),
        ("(assert (> x 0))\n)", 4, "closes nothing"),
        ("(set-info :a |\n\n|)(assert\n(> z 0))", 6, "'z' is not declared"),
        ("(assert (> x 1e5))", 3, "not a number"),
        ("(assert (> (sin x) 0))", 3, "'sin'"),
        ("(assert (> (/ x y) 0))", 3, "division"),
        ("(assert (> (/ x 0) 0))", 3, "division"),
        ("(assert (+ x 1))", 3, "Boolean"),
        ("(assert (> x (> y 0)))", 3, "real term"),
        ("(assert (not))", 3, "arguments missing"),
        ("(assert (or (> x) (> y 0)))", 3, "1 argument"),
        ("(declare-const b Bool)", 3, "Real"),
        ("(assert (forall ((z Real)) (> z x)))", 3, "'forall'"),
        ("(declare-const n Int)", 3, "Real"),
        ("(declare-const x Real)", 3, "already"),
        ("(check-sat)\n(assert false)", 4, "follows check-sat"),
        ("(push 1)", 3, "'push'"),
        ("(define-fun f ((a Real)) Real (f (+ a 1)))(assert (> (f x) 0))", 3, "defined earlier"),
        ("(assert (> (^ (^ x 1000) 1000) 0))", 3, "degree"),
        ("(assert (> (^ 10 1000000000) x))", 3, "bits"),
        ("1,2,3", 3, "expected a command"),
        ("", 2, "no assert"),
    ],
)
def test_errors_name_the_line(body, line, cause):
    with pytest.raises(SmtLibError, match=f"^line {line}: .*{cause}"):
        read_smtlib(DECLARED + body)
