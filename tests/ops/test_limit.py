import math

import pytest
import torch

from helpers import FLOATS, check_op, simplex
from hsiforge.ops.limit import limit
from reference import abundance


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("materials", [4, 37])
def test_equals_the_definition(device, dtype, materials):
    maps = simplex(4, 300, materials, dtype=dtype) ** 6
    maps /= maps.sum(-1, keepdim=True)
    maps[:, 0], maps[:, 1] = torch.eye(materials)[2], 1 / materials  # ties
    each = [(0.6, 2), (math.inf, 3), (0.4, materials), (1.0, 1)]
    limits = torch.tensor(each, dtype=torch.float64, device=device)
    found = limit(maps.to(device), 0.0, 1, limits)
    for at, own in enumerate(each):
        torch.testing.assert_close(found[at].cpu(), abundance.limit(maps[at], *own).to(dtype))
        assert torch.equal(found[at], limit(maps[at, None].to(device), *own)[0])


def test_a_nan_fills_only_its_pixel(device):
    maps = simplex(1, 5, 3)
    maps[0, 2, 1] = torch.nan
    found = limit(maps.to(device), 0.7, 2)
    assert found.isnan().nonzero()[:, 1].tolist() == [2] * 3


def test_op():
    check_op(limit, simplex(2, 9, 3), 0.7, 2)
