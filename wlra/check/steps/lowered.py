"""A bound under smaller weights."""

import numpy as np

from wlra.check.checker import Checker
from wlra.check.instance import Instance, floats
from wlra.model.proof import Lowered


def check(instance: Instance, step: Lowered, checker: Checker) -> float:
    return checker.grant(_lowered(instance, step), step.proof)


def _lowered(instance: Instance, step: Lowered) -> Instance:
    weights = np.clip(floats(step.ceiling, "ceiling", *instance.shape), 0.0, instance.W)
    return Instance(instance.A, weights, instance.rank)
