"""Quadratics under the cost of the subspaces in a region, for the caps and the tree."""
