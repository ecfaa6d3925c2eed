"""The algebraic verifier: z3's nlsat."""

from flint import fmpq, fmpq_poly

from polysys.algebraic import Real, real_roots
from polysys.deadline import Deadline
from polysys.decision import Answer, Decision, checked
from polysys.smtlib_writer import write_smtlib
from polysys.system import System
from polysys.z3_process import run_z3


def algebraic_verifier(system: System, deadline: Deadline) -> Decision:
    """A witness is checked here, exactly. The answer unsat is z3's word."""
    names = {name: f"x{index}" for index, name in enumerate(system.variables)}
    outcome = run_z3("decide", write_smtlib(system, names=names, deadline=deadline), deadline)
    if outcome["answer"] == Answer.SAT:
        return checked(system, {name: _real(outcome["values"].get(names[name], "0")) for name in names}, deadline)
    if outcome["answer"] == Answer.UNSAT:
        return Decision(Answer.UNSAT, "on the word of z3's nlsat")
    return Decision(Answer.UNKNOWN, f"z3 gave up: {outcome['reason']}")


def _real(value: str | tuple[list[str], int]) -> Real:
    if isinstance(value, str):
        return fmpq(value)
    coefficients, position = value
    return real_roots(fmpq_poly([fmpq(coefficient) for coefficient in coefficients]))[position - 1]
