"""Local search with offsets, a ridge or non-negative factors."""
