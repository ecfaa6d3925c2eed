"""Run as a script: parse or decide the SMT-LIB text on standard input with z3, and print the outcome as JSON."""

import faulthandler
import json
import sys
from typing import Any

import z3

MEGABYTES = 2000


def parse(script: str) -> dict[str, Any]:
    """The distinct terms of each assertion as [operator, positions of its operands], each after its operands."""
    z3.set_param("smtlib2_compliant", True)  # Or a formula would pass for the number 0 or 1.
    try:
        assertions = z3.parse_smt2_string(script)
    except z3.Z3Exception as error:
        return {"error": error.value.decode()}
    context = assertions.ctx.ref()  # The C interface is many times faster than z3's objects.
    places: dict[int, int] = {}
    terms: list[tuple[str, list[int]]] = []
    roots = []
    for assertion in assertions:
        stack = [(assertion.as_ast(), assertion.get_id())]
        while stack:
            term, key = stack.pop()
            if key in places:
                continue
            operator, operands = _split(context, term)
            keys = [z3.Z3_get_ast_id(context, operand) for operand in operands]
            if waiting := [pair for pair in zip(operands, keys, strict=True) if pair[1] not in places]:
                stack += [(term, key), *reversed(waiting)]
            else:
                places[key] = len(terms)
                terms.append((operator, [places[operand] for operand in keys]))
        roots.append((places[assertion.get_id()], len(terms)))
    return {"terms": terms, "roots": roots}


def _split(context: Any, term: Any) -> tuple[str, list[Any]]:
    kind = z3.Z3_get_ast_kind(context, term)
    if kind == z3.Z3_NUMERAL_AST:
        return z3.Z3_get_numeral_string(context, term), []
    name = z3.Z3_get_symbol_string(context, z3.Z3_get_decl_name(context, z3.Z3_get_app_decl(context, term)))
    return name, [z3.Z3_get_app_arg(context, term, at) for at in range(z3.Z3_get_app_num_args(context, term))]


def decide(script: str) -> dict[str, Any]:
    solver = z3.Tactic("qfnra-nlsat").solver()
    solver.from_string(script)
    answer = solver.check()
    values: dict[str, object] = {}
    if answer == z3.sat:
        model = solver.model()
        for name in model.decls():
            value = model[name]
            if z3.is_algebraic_value(value):
                values[name.name()] = [[coefficient.as_string() for coefficient in value.poly()], value.index()]
            elif z3.is_rational_value(value):
                values[name.name()] = value.as_string()
    return {"answer": str(answer), "values": values, "reason": solver.reason_unknown() if answer == z3.unknown else ""}


if __name__ == "__main__":
    faulthandler.dump_traceback_later(float(sys.argv[2]) + 2, exit=True)  # Ends this even if its parent has died.
    z3.set_param("memory_max_size", MEGABYTES)
    print(json.dumps({"parse": parse, "decide": decide}[sys.argv[1]](sys.stdin.read())))
