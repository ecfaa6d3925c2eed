"""Polynomial systems over the rationals."""
