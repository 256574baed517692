import numpy as np
import pytest
import torch

from helpers import FLOATS, check_op
from hsiforge.ops.shadows import shadows
from hsiforge.terrain.lighting import rays_to
from reference import terrain

# Into each eighth of the compass.
RAYS = torch.tensor(
    [rays_to(70, bearing, 50, bearing + 187) for bearing in (20, 65, 110, 155)], dtype=torch.float64
)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(4, 9, 35), (1, 40, 3), (1, 5, 1)])
def test_equals_the_definition(device, dtype, shape):
    heights, steps = 3 * torch.rand(shape, dtype=dtype), torch.tensor([[[1, 1.25]]]).double()
    heights[0, 2, 0] = torch.nan
    found = shadows(heights.to(device), RAYS.to(device), steps.to(device)).cpu().numpy()
    assert 0.02 < found.mean() < 0.9
    for at, side in np.ndindex(4, 2):
        own = heights[at % len(heights)].double().numpy()
        above = terrain.clearance(own, RAYS[at, side].tolist(), (1, 1.25))
        assert ((found[at, side] == (above < 0)) | (np.abs(above) < 1e-5)).all()


def test_nothing_is_hidden_from_straight_above(device):
    rays = torch.tensor([rays_to(0, 0, 80, 90)], dtype=torch.float64, device=device)
    found = shadows(9 * torch.rand(2, 6, 20, device=device), rays, None)
    assert not found[:, 0].any() and found[:, 1].any()


def test_is_a_proper_op():
    check_op(shadows, torch.rand(4, 5, 7), RAYS, None)
