"""Which missing cells the data barely fix (docs/analysis.md)."""

import numpy as np

from wlra.model.arrays import Floats, Mask
from wlra.model.findings import ColumnSummary

# A fill is far when it lies this many spreads from its column's mean.
FAR = 4.0
# A fit is close when its noise is at most this share of the median column's spread.
CLOSE = 0.2
# A fill that lies this many standard errors from its column's mean is sure, whatever the spread.
SURE = 25.0


def barely_fixed(fitted: Floats, errors: Floats | None, noise: float, columns: ColumnSummary, ridge: float) -> Mask:
    """Where a fill is no better than the column's mean, or cannot be believed.

    A standard error is too small where a fit runs away along a few cells, so only a close fit may extrapolate.
    Without `errors`, that is the whole rule.
    """
    departures = np.abs(fitted - columns.means)
    loose = noise > CLOSE * np.median(columns.spreads * columns.weights)
    wild = loose & (departures > FAR * columns.spreads)
    if errors is None:
        return wild
    unsure = errors > np.maximum(columns.spreads, departures / SURE)
    # A ridge draws an unsure fill towards the offsets, where it does no harm.
    return wild | (unsure & (departures > columns.spreads) if ridge else unsure)
