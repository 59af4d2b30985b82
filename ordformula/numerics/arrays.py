"""Names for the array types."""

from typing import Any

from numpy.typing import NDArray

# NumPy's stubs lose the element type at most operations, so these names inform the reader, not the checker.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]
