"""What the adapters share."""

import numpy as np

from hsiforge.core.arrays import Values


def normalize(M: Values) -> Values:
    """Stretched from 0 to 1; a constant becomes 0."""
    values = np.asarray(M, np.result_type(M, np.float32))
    low = np.nanmin(values)
    return (values - low) / ((np.nanmax(values) - low) or 1)


def as_cube(M: Values, normalized: bool) -> Values:
    if np.ndim(M) != 3:
        raise ValueError(f"M must be a cube [height, width, bands], not {list(np.shape(M))}")
    return normalize(M) if normalized else np.asanyarray(M)
