"""A tree whose boxes start from 0, where those of any other start from -1."""

from wlra.check.steps.tree import check, export

__all__ = ["check", "export"]
