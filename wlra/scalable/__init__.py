"""Approximation at scale under simple weights, and points from distances. Nothing here proves a bound."""
