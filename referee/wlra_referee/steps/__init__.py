"""One module for each kind of step. Its `bound(instance, step)` is a lower bound on the instance's optimum."""
