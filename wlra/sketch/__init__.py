"""Random sketches."""
