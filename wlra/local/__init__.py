"""Local search, which finds factors and proves nothing."""
