"""Check a whole certificate against a problem."""

from typing import NamedTuple

from wlra.check.checker import Checker
from wlra.check.fit import price
from wlra.check.instance import floats, require
from wlra.check.root import Root, is_empty
from wlra.errors import InvalidCertificate
from wlra.model.certificate import Certificate, relative_gap
from wlra.model.problem import Problem


class Verdict(NamedTuple):
    lower_bound: float
    cost: float
    gap: float
    """From the upper end of the cost's enclosure. It is inf where the bound is 0."""
    exact_fit: bool


def verify_with(problem: Problem, certificate: Certificate, checker: Checker) -> Verdict:
    """Raises InvalidCertificate unless every claim holds."""
    require(
        certificate.digest == problem.digest,
        "data step: the certificate belongs to other data, other weights or another weight convention",
    )
    require(certificate.rank == problem.rank, f"data step: it is for rank {certificate.rank}, not {problem.rank}")
    (m, n), k = problem.shape, problem.rank
    U, V = floats(certificate.U, "cost step: U", m, k), floats(certificate.V, "cost step: V", k, n)
    priced = price(problem, U, V)
    # The stated cost was computed in doubles. Only that of an exact fit may be mere rounding noise.
    tolerance = (min(2 * priced.rounding, 3e-3) + 1e-15) * priced.cost
    noise = price(problem, U, V).at_most if priced.exact_fit else 0.0
    require(
        certificate.cost >= 0 and abs(certificate.cost - priced.cost) <= tolerance + noise < float("inf"),
        f"cost step: it states {certificate.cost!r}, but the factors cost {priced.cost!r}",
    )
    try:
        proof = certificate.proof
        proved = 0.0 if is_empty(proof) else Root(problem).lower_bound(proof, checker)
    except RecursionError:
        raise InvalidCertificate("the proof is nested too deeply") from None
    require(
        0 <= certificate.lower_bound <= proved,
        f"bound step: it claims {certificate.lower_bound!r}, but its steps support only {proved!r}; "
        "the claim was raised, or a region is not covered",
    )
    require(certificate.checksum == certificate.sealed().checksum, "checksum step: the certificate was altered")
    gap = relative_gap(priced.at_most if priced.cost else 0.0, certificate.lower_bound)
    return Verdict(certificate.lower_bound, priced.cost, gap, priced.exact_fit)
