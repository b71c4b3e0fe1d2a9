"""The one name for a NumPy array in annotations; shapes are given in the docstrings."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
