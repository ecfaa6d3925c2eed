"""Arithmetic that encloses its own rounding."""
