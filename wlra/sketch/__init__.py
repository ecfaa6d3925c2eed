"""Random sketches."""

from wlra.sketch.transforms import KINDS, Sketch, make_sketch, sketched_regression

__all__ = ["KINDS", "Sketch", "make_sketch", "sketched_regression"]
