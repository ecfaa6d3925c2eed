"""Keeps the arrays that a bound rests on out of the reach of searches and guesses."""

import copy
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")


def frozen(array: Any) -> Any:
    """A read-only copy, unless the array and the owner of its memory are read-only already."""
    if type(array) is np.ndarray and not array.flags.writeable:
        owner = array if array.base is None else array.base
        if isinstance(owner, bytes) or (type(owner) is np.ndarray and owner.base is None and not owner.flags.writeable):
            return array
    kept = np.array(array)
    kept.flags.writeable = False
    return kept


def seal(step: Any) -> Any:
    """Swap each array in a step, and in its inner steps, for a frozen one. The step then stays as it was checked."""
    if isinstance(step, np.ndarray):
        return frozen(step)
    if isinstance(step, list | tuple):
        return tuple(map(seal, step))
    if is_dataclass(step):
        for field in fields(step):
            object.__setattr__(step, field.name, seal(getattr(step, field.name)))
    return step


def shown(value: Value) -> Value:
    """A stand-in for untrusted code to read: its arrays are read-only views, and its objects are copies."""
    stand_in: Any = value
    if isinstance(value, np.ndarray):
        stand_in = value.view()
        stand_in.setflags(write=False)
    elif isinstance(value, tuple | list):
        stand_in = getattr(value, "_make", tuple)(map(shown, value))
    elif isinstance(value, dict):
        stand_in = {name: shown(item) for name, item in value.items()}
    elif hasattr(value, "__dict__"):
        stand_in = copy.copy(value)
        vars(stand_in).update(shown(vars(value)))
    return stand_in


def guessed(guess: Any, shape: tuple[int, ...], least: float = -np.inf, most: float = np.inf) -> Any:
    """A copy of a guess, in the shape and the range for which the bound is proved. What is not finite counts as 0."""
    numbers = np.broadcast_to(np.asarray(guess, dtype=float), shape)
    return np.minimum(np.maximum(np.where(np.isfinite(numbers), numbers, 0.0), least), most)
