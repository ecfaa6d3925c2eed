"""Whether this thread's doubles behave as the error terms assume. Any library in the process can change that."""

import sys

from wlra.errors import UnsafeArithmetic


def require_standard_doubles(smallest: float = sys.float_info.min, ulp: float = sys.float_info.epsilon) -> None:
    """The operands are parameters so that Python cannot work the answers out in advance."""
    if smallest / 4 * 4 != smallest:
        fault = "flushes tiny numbers to zero"
    elif 1 + ulp / 4 != 1 or 1 + 3 * ulp / 4 == 1:
        fault = "does not round to nearest"
    else:
        return
    raise UnsafeArithmetic(
        f"this process {fault}, so nothing can be proved in it; another library has changed the processor's mode"
    )
