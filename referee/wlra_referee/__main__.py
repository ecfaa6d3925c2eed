"""`python -m wlra_referee proof.json`: exit 0 if the proof holds, and 1 if not."""

import argparse
import sys
from pathlib import Path

from wlra_referee.claim import check
from wlra_referee.fields import Rejected


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m wlra_referee", description="Check a proof written by `wlra export`.")
    parser.add_argument("proof", type=Path, help="the exported proof; exit code 0 means that it holds, and 1 not")
    path = parser.parse_args(arguments).proof
    try:
        print(check(path.read_bytes()))
    except OSError as error:
        parser.error(f"{path}: {error.strerror}")
    except Rejected as reason:
        print(f"Rejected: {path}: {reason}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
