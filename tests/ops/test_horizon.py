import math

import numpy as np
import pytest
import torch

from helpers import FLOATS, check_op
from hsiforge.ops.horizon import horizon


def by_definition(levels, floor, drift):
    """Follows the two lines beside each pixel back through every earlier row."""
    height, width = levels.shape

    def carried(start, rows):
        places = ((y, start + y * drift) for y in range(rows))
        crossed = [np.interp(x, range(width), levels[y]) for y, x in places if x >= -1]
        return np.nanmax([floor, *crossed])

    out = np.empty_like(levels)
    for y, x in np.ndindex(height, width):
        part, whole = math.modf(y * drift)
        out[y, x] = part * carried(x - whole - 1, y) + (1 - part) * carried(x - whole, y)
    return out


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "drift"),
    [((2, 9, 35), 0.3125), ((1, 40, 3), 1.0), ((1, 5, 1), 0.75), ((3, 4, 17), 0.0)],
)
def test_equals_the_definition(device, dtype, shape, drift):
    levels, floors = torch.rand(shape, dtype=dtype), -torch.rand(shape[0], dtype=dtype)
    levels[0, 2] = torch.nan
    found = horizon(levels.to(device), floors.to(device), drift).cpu()
    for mine, each, floor in zip(found, levels.double().numpy(), floors.tolist(), strict=True):
        np.testing.assert_allclose(mine, by_definition(each, floor, drift), atol=1e-6)


def test_is_a_proper_op():
    check_op(horizon, torch.rand(2, 5, 7), torch.zeros(2), 0.4)
