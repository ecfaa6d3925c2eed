"""The largest of several bounds."""

from typing import Any

from wlra.check.checker import Checker
from wlra.check.instance import Instance
from wlra.model.proof import Best


def check(instance: Instance, step: Best, checker: Checker) -> float:
    return max((checker.grant(instance, option) for option in step.proofs), default=0.0)


def export(instance: Instance, step: Best, checker: Checker) -> dict[str, Any]:
    return {"proofs": [checker.export(instance, option) for option in step.proofs]}
