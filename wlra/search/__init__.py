"""Floating-point searches. They propose factors and proof steps, and grant nothing."""
