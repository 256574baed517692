import pytest
import torch

from helpers import FLOATS, assert_close, check_op
from hsiforge.ops.facets import GRAZING, facets
from hsiforge.terrain import illuminate
from hsiforge.terrain.lighting import rays_to
from reference import terrain

RAYS = torch.tensor([rays_to(70, 20, 35, 250), rays_to(40, 135, 60, 100)], dtype=torch.float64)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("size", "rows"), [((9, 35), (0, 9)), ((7, 1), (2, 3)), ((1, 17), (0, 1))])
def test_equals_the_definition(device, dtype, size, rows):
    heights, steps = 4 * torch.rand(2, *size, dtype=dtype), 1 + torch.rand(2, size[0], 2).double()
    heights[1, 0, 0], hidden = torch.nan, torch.rand(2, 2, *size) < 0.2
    given = (each.to(device) for each in (heights, RAYS, steps, hidden))
    angles, flags, light = (each.cpu() for each in facets(*given, 2, *rows, True))
    span = slice(rows[0], sum(rows))
    for at in range(2):
        wanted, cos_incidence, cos_slope = terrain.facets(heights[at].double(), RAYS[at], steps[at])
        sunlit, seen = (wanted[:2] < GRAZING) & ~hidden[at]
        direct = (cos_incidence / RAYS[at, 0, 2]).where(sunlit & seen, 0)
        sky = ((1 + cos_slope) / 2).where(seen, 0)
        assert_close(angles[:, at].deg2rad(), wanted[:, span].deg2rad(), 5e-6)
        assert flags[:, at].equal(torch.stack([sunlit & seen, sunlit])[:, span])
        assert_close(light[:, at], torch.stack([direct, sky])[:, span], 1e-6)


def found_angles(heights):
    return torch.stack(illuminate(heights, (2, 0.5), (70, 20), (35, 250))[0].values())


def wanted_angles(heights):
    return terrain.facets(heights, RAYS[0], torch.tensor([[2, 0.5]]).double())[0]


@pytest.mark.parametrize("size", [(4, 11), (1, 3)])
def test_the_gradient_equals_the_definitions(device, size):
    heights, upstream = torch.rand(size).double().requires_grad_(), torch.rand(3, *size).double()
    (found,) = torch.autograd.grad(found_angles(heights.to(device)), heights, upstream.to(device))
    assert_close(
        found, *torch.autograd.grad(wanted_angles(heights), heights, upstream), double=1e-9
    )


@pytest.mark.parametrize("jacobian", [torch.func.jacrev, torch.func.jacfwd])
def test_jacobians_equal_the_definitions(jacobian):
    heights = torch.rand(4, 11).double()
    assert_close(jacobian(found_angles)(heights), jacobian(wanted_angles)(heights), double=1e-9)


def test_level_ground_under_the_sensor_has_a_finite_gradient():
    geometry, _ = illuminate(heights := torch.zeros(4, 5, requires_grad=True))
    sum(geometry.values()).sum().backward()
    assert heights.grad.isfinite().all() and heights.grad.any()


def test_is_a_proper_op():
    heights, hidden = torch.rand(2, 5, 7, requires_grad=True), torch.rand(2, 2, 5, 7) < 0.2
    check_op(facets, heights, RAYS, None, hidden, 2, 0, 5, False)
    check_op(facets, heights.detach(), RAYS, None, hidden, 2, 1, 3, True)
