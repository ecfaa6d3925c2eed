"""Clocks and worker processes."""
