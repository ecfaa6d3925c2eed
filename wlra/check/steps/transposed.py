"""A bound on the transposed instance, whose optimum is the same."""

from wlra.check.checker import Checker
from wlra.check.instance import Instance
from wlra.model.proof import Transposed


def check(instance: Instance, step: Transposed, checker: Checker) -> float:
    return checker.grant(instance.transposed(), step.proof)
