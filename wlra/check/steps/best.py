"""The largest of several bounds."""

from wlra.check.checker import Checker
from wlra.check.instance import Instance
from wlra.model.proof import Best


def check(instance: Instance, step: Best, checker: Checker) -> float:
    return max((checker.grant(instance, option) for option in step.proofs), default=0.0)
