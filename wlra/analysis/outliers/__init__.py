"""Row weights that keep outlying rows from steering a fit."""
