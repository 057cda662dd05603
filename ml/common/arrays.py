"""Aliases for the array types that cross modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs return arrays of unknown dtype, so the first two document the intent and leave the dtype open.
ImageArray = NDArray[Any]
"""An image of shape (height, width), or (height, width, channels) in RGB order."""

FloatArray = NDArray[Any]
"""Real numbers in single or double precision."""

IntArray = NDArray[np.integer[Any]]
BoolMask = NDArray[np.bool_]
