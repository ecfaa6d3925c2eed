"""One module for each kind of root step. Its `bound(problem, step)` is a lower bound on the whole objective."""
