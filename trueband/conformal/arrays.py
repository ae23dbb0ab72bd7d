"""Names for the array types that the methods pass around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Times = NDArray[np.datetime64]
Rows = Ints | slice


def iso(time: np.datetime64) -> str:
    """A time as artifacts spell it."""
    return str(time.astype("datetime64[s]"))
