"""DIMACS CNF text, in and out."""

import re
from pathlib import Path

import numpy as np

from wlra.errors import InputError
from wlra_reductions.sat import MAX_CLAUSES, MAX_VARIABLES, WIDTH, Formula

MAX_BYTES = 100_000_000


def read_dimacs(path: Path) -> Formula:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: the limit for a DIMACS file is {MAX_BYTES:,} bytes")
    try:
        # Only comments may hold more than ASCII, so their encoding does not matter.
        return parse_dimacs(path.read_text("utf-8-sig", errors="replace"))
    except InputError as error:
        raise InputError(f"{path}, {error}") from None


def parse_dimacs(text: str) -> Formula:
    """Clauses may span or share lines; `%` ends them, as in SATLIB. A short clause repeats its last literal."""
    declared: tuple[int, int] | None = None
    clauses: list[list[int]] = []
    clause: list[int] = []
    lines = enumerate(text.split("\n"), 1)
    last = 1
    for number, line in lines:
        words = line.split()
        if not words or words[0].startswith("c"):
            continue
        if words == ["%"]:
            break
        last = number
        if declared is None:
            declared = _problem_line(words, number)
            continue
        for word in words:
            literal = _literal(word, declared[0], number)
            if literal:
                clause.append(literal)
            elif not clause:
                raise InputError(f"line {number}: a clause has no literal")
            else:
                clauses.append(clause + clause[-1:] * (WIDTH - len(clause)))
                clause = []
            if len(clause) > WIDTH:
                raise InputError(f"line {number}: a clause has more than {WIDTH} literals")
    if declared is None:
        raise InputError("line 1: there is no line 'p cnf VARIABLES CLAUSES'")
    if clause:
        raise InputError(f"line {last}: the last clause does not end in 0")
    if len(clauses) != declared[1]:
        raise InputError(f"line {last}: the file ends after {len(clauses)} clauses, but declares {declared[1]}")
    for number, line in lines:
        if line.strip() not in ("", "0") and not line.lstrip().startswith("c"):
            raise InputError(f"line {number}: only a lone 0 may follow the closing %")
    return Formula(declared[0], np.array(clauses, dtype=np.int64).reshape(-1, WIDTH))


def _problem_line(words: list[str], number: int) -> tuple[int, int]:
    sizes = re.fullmatch(r"p cnf ([0-9]{1,18}) ([0-9]{1,18})", " ".join(words))
    if not sizes:
        raise InputError(f"line {number}: expected 'p cnf VARIABLES CLAUSES'")
    variables, clauses = map(int, sizes.groups())
    if variables > MAX_VARIABLES or clauses > MAX_CLAUSES:
        raise InputError(f"line {number}: the limit is {MAX_VARIABLES:,} variables and {MAX_CLAUSES:,} clauses")
    return variables, clauses


def _literal(word: str, variables: int, number: int) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", word):
        raise InputError(f"line {number}: {word[:40]!r} is not a literal")
    if abs(int(word)) > variables:
        raise InputError(f"line {number}: literal {word} is beyond the {variables} variables declared")
    return int(word)


def format_dimacs(formula: Formula) -> str:
    lines = [f"p cnf {formula.variables} {len(formula.clauses)}"]
    if formula.planted is not None:
        literals = np.where(formula.planted, 1, -1) * np.arange(1, formula.variables + 1)
        lines.insert(0, f"c planted assignment: {' '.join(map(str, literals))}")
    lines += [" ".join(map(str, [*clause, 0])) for clause in formula.clauses.tolist()]
    return "\n".join(lines) + "\n"
