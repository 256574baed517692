import pytest
import torch

from helpers import assert_close, check_op
from hsiforge.ops.relief import bowls, relief
from reference import terrain


@pytest.mark.parametrize("settings", [[[0.2, 12, 1]], [[0.1, 0, 3], [0.5, 300, 0]]])
@pytest.mark.parametrize("size", [(1, 1), (37, 61)])
def test_equals_the_definition(device, settings, size):
    fields, scenes = torch.randn(2, 2, size[0] + 3, size[1]), [4, 2**45]
    given = (torch.as_tensor(each).to(device) for each in (fields, settings, scenes))
    found = relief(*given, 7, size[0])
    for mine, own, scene, row in zip(found, fields.double(), scenes, settings * 2, strict=False):
        assert_close(mine, terrain.relief(7, scene, *own[:, : size[0]], *row), 3e-5)


def test_a_bowl_is_a_cap_of_a_sphere(device):
    found = bowls(torch.tensor([[0.8, 0.25], [2, 0.5]], dtype=torch.float64, device=device), 25, 41)
    squares = (torch.arange(25.0)[:, None] - 12) ** 2 + (torch.arange(41.0).double() - 20) ** 2
    for mine, (sphere, depth) in zip(found, ((12.5, 5), (25, 25)), strict=True):
        wanted = sphere - depth - (sphere**2 - squares).clamp(min=0).sqrt()
        assert_close(mine, wanted.clamp(max=0), 1e-7)


def test_are_proper_ops():
    check_op(relief, torch.rand(2, 2, 6, 7), 4 * torch.rand(1, 3), torch.arange(2), 1, 5)
    check_op(bowls, torch.rand(2, 2).double() / 2, 5, 7)
