"""Quadratics under the cost on regions of subspaces, which caps and trees share."""
