"""Short names for the types of numpy arrays. Samples are `Floats`, and times are `Doubles`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

SAMPLE_BYTES = 4  # A sample is one float32.
