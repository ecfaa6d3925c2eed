"""Sweeps that run several methods on several instances, and their tables and figures."""
