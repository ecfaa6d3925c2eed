"""Run the verifiers on a folder of SMT-LIB files that state their :status.

python benchmarks/qfnra.py FOLDER [--time-limit 10] [--verifier NAME]...
"""

import argparse
import re
import sys
import time
from collections import Counter
from pathlib import Path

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
    wrong = 0
    for verifier in arguments.verifier or VERIFIERS:
        tally: Counter[str] = Counter()
        longest = 0.0
        for file in files:
            text = file.read_text(encoding="utf-8")
            stated = re.search(r":status\s+(sat|unsat)", text)
            if stated is None:
                parser.error(f"{file} states no :status")
            started = time.perf_counter()
            answer = decide(read_smtlib(text), verifier, arguments.time_limit).answer
            seconds = time.perf_counter() - started
            verdict = "open" if answer is Answer.UNKNOWN else "right" if answer == stated[1] else "WRONG"
            tally[verdict] += 1
            longest = max(longest, seconds)
            print(f"{verifier:10} {file.name:44} {answer:8} {verdict:6} {seconds:6.2f} s", flush=True)
        print(f"{verifier}: {tally['right']} of {len(files)} decided, {tally['WRONG']} wrong, longest {longest:.2f} s")
        wrong += tally["WRONG"]
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
