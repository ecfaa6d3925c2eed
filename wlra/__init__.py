"""Weighted low-rank approximation, with a checked proof of how close the answer is to the best possible."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wlra.api import load, solve, verify
    from wlra.certificate import Certificate
    from wlra.check.verify import Verdict
    from wlra.errors import InputError, InvalidCertificate, MethodRefused
    from wlra.estimator import WeightedPCA as WeightedPCA
    from wlra.result import Result, Status
    from wlra.scalable.points import locate
    from wlra.scalable.psd import psd_approximation
    from wlra.scalable.sparse import sparse_approximation

# WeightedPCA is left out, as `import *` must work without scikit-learn.
__all__ = [
    "Certificate",
    "InputError",
    "InvalidCertificate",
    "MethodRefused",
    "Result",
    "Status",
    "Verdict",
    "load",
    "locate",
    "psd_approximation",
    "solve",
    "sparse_approximation",
    "verify",
]

# Each name is imported on first use, which keeps the command line quick to start.
_MODULES = {
    "api": ("load", "solve", "verify"),
    "certificate": ("Certificate",),
    "check.verify": ("Verdict",),
    "errors": ("InputError", "InvalidCertificate", "MethodRefused"),
    "estimator": ("WeightedPCA",),
    "result": ("Result", "Status"),
    "scalable.points": ("locate",),
    "scalable.psd": ("psd_approximation",),
    "scalable.sparse": ("sparse_approximation",),
}


def __getattr__(name: str) -> Any:
    if name == "sketch":
        return importlib.import_module("wlra.sketch")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"wlra.{module}"), name)
    raise AttributeError(f"module 'wlra' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "sketch"]
