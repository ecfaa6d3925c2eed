"""The algebraic verifier: z3's nlsat, in a process of its own, because z3 can overrun its own time limit."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from flint import fmpq, fmpq_poly

from polysys.algebraic import Real, real_roots
from polysys.deadline import Deadline
from polysys.decision import Answer, Decision, checked
from polysys.smtlib_writer import write_smtlib
from polysys.system import System

_WORKER = Path(__file__).with_name("nlsat_worker.py")
_POLL_SECONDS = 0.05
_LONGEST_SECONDS = 1e6


def algebraic_verifier(system: System, deadline: Deadline) -> Decision:
    """A witness is checked here, exactly. The answer unsat is z3's word."""
    names = {name: f"x{index}" for index, name in enumerate(system.variables)}
    finished = _run(write_smtlib(system, names=names, deadline=deadline), deadline)
    if finished.returncode:
        cause = finished.stderr.strip().splitlines()[-1:] or [f"exit code {finished.returncode}"]
        return Decision(Answer.UNKNOWN, f"z3 stopped: {cause[0]}")
    outcome = json.loads(finished.stdout)
    if outcome["answer"] == Answer.SAT:
        return checked(system, {name: _real(outcome["values"].get(names[name], "0")) for name in names}, deadline)
    if outcome["answer"] == Answer.UNSAT:
        return Decision(Answer.UNSAT, "on the word of z3's nlsat")
    return Decision(Answer.UNKNOWN, f"z3 gave up: {outcome['reason']}")


def _run(script: str, deadline: Deadline) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", str(_WORKER), str(min(deadline.remaining, _LONGEST_SECONDS))]
    with tempfile.TemporaryFile("w+") as source:
        source.write(script)
        source.seek(0)
        # A process group of its own keeps Ctrl-C for the caller.
        with subprocess.Popen(
            command, stdin=source, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
        ) as worker:
            try:
                while True:
                    try:
                        output, errors = worker.communicate(timeout=_POLL_SECONDS)
                        return subprocess.CompletedProcess(command, worker.returncode, output, errors)
                    except subprocess.TimeoutExpired:
                        deadline.check()
            finally:
                worker.kill()


def _real(value: str | tuple[list[str], int]) -> Real:
    if isinstance(value, str):
        return fmpq(value)
    coefficients, position = value
    return real_roots(fmpq_poly([fmpq(coefficient) for coefficient in coefficients]))[position - 1]
