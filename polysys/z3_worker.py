"""Run as a script: decide the SMT-LIB text on standard input with z3's nlsat, and print the outcome as JSON."""

import faulthandler
import json
import sys

import z3

MEGABYTES = 2000


def main(seconds: float) -> None:
    faulthandler.dump_traceback_later(seconds + 2, exit=True)  # Ends this process even if its parent has died.
    z3.set_param("memory_max_size", MEGABYTES)
    solver = z3.Tactic("qfnra-nlsat").solver()
    solver.from_string(sys.stdin.read())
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
    reason = solver.reason_unknown() if answer == z3.unknown else ""
    json.dump({"answer": str(answer), "values": values, "reason": reason}, sys.stdout)


if __name__ == "__main__":
    main(float(sys.argv[1]))
