"""Run the verifiers on a folder of SMT-LIB files that state their :status.

python benchmarks/qfnra.py FOLDER [--time-limit 10] [--verifier NAME]...
"""

import argparse
import re
import sys
from pathlib import Path

from printing import header, row

from polysys import Answer, decide, read_smtlib
from polysys.verifiers import VERIFIERS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time-limit", type=float, default=10.0)
    parser.add_argument("--verifier", action="append", choices=list(VERIFIERS))
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.smt2"))
    if not files:
        parser.error(f"{arguments.folder} holds no .smt2 file")
    header("verifier", "decided", "wrong", "left open")
    any_wrong = False
    for verifier in arguments.verifier or VERIFIERS:
        wrong, left_open = [], []
        for file in files:
            text = file.read_text(encoding="utf-8")
            stated = re.search(r":status\s+(sat|unsat)", text)
            if stated is None:
                parser.error(f"{file} states no :status")
            answer = decide(read_smtlib(text), verifier, arguments.time_limit).answer
            if answer != stated[1]:
                (left_open if answer is Answer.UNKNOWN else wrong).append(file.stem)
        row(verifier, f"{len(files) - len(left_open)} of {len(files)}", ", ".join(wrong) or 0, ", ".join(left_open))
        any_wrong |= bool(wrong)
    return int(any_wrong)


if __name__ == "__main__":
    sys.exit(main())
