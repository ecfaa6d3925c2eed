"""A proof that stands alone, with the data and every multiplier (docs/certificates.md), and its referee."""

import json
from dataclasses import asdict
from typing import Any

from wlra.check.checker import Checker
from wlra.check.fit import price
from wlra.check.root import Root, is_empty
from wlra.check.verify import verify_with
from wlra.errors import InvalidCertificate
from wlra.model.certificate import Certificate
from wlra.model.problem import Problem

FORMAT, VERSION = "wlra-proof", 1


def export(problem: Problem, certificate: Certificate, checker: Checker) -> str:
    """As JSON. Raises InvalidCertificate unless the checker accepts the certificate."""
    verify_with(problem, certificate, checker)
    content = {
        "format": FORMAT,
        "version": VERSION,
        "lower_bound": certificate.lower_bound,
        "cost": price(problem, certificate.U, certificate.V).at_most,
        "rank": certificate.rank,
        "objective": asdict(certificate.objective),
        "digest": problem.digest,
        "data": {
            name: getattr(problem, name) for name in ("shape", "convention", "rows", "columns", "values", "given")
        },
        "row_weights": certificate.row_weights,
        "factors": {name: getattr(certificate, name) for name in ("U", "V", "row_offsets", "column_offsets")},
        "proof": _root_step(problem, certificate, checker),
    }
    return json.dumps(content, allow_nan=False, separators=(",", ":"), default=lambda array: array.tolist()) + "\n"


def _root_step(problem: Problem, certificate: Certificate, checker: Checker) -> dict[str, Any] | None:
    if is_empty(certificate.proof):
        return None
    root = Root(problem)
    return {
        "kind": "scaled",
        "value_power": root.value_power,
        "weights": root.instance.W[problem.rows, problem.columns],
        "proof": checker.export(root.instance, certificate.proof),
    }


def put_to_referee(exported: str) -> None:
    """Raises InvalidCertificate unless the referee accepts the export."""
    from polysys.precision import working_precision
    from wlra_referee.claim import BITS, check
    from wlra_referee.fields import Rejected

    try:
        with working_precision(BITS):  # The referee sets the precision itself, but knows nothing of our other threads.
            check(exported)
    except Rejected as reason:
        raise InvalidCertificate(f"referee step: {reason}") from None
