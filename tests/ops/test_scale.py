import pytest
import torch

from helpers import assert_close, check_op, simplex
from hsiforge.ops.scale import scale
from reference import linear


def patch(materials):
    control = torch.rand(materials, materials, materials)
    return control + control.mT, 0.2 + torch.rand(materials)


@pytest.mark.parametrize("shape", [(31, 29, 4), (1, 1, 1), (7, 32), (0, 3)])
def test_equals_the_definition(device, shape):
    inputs = simplex(*shape), *patch(shape[-1])
    inputs[0][..., 1::3] = 0
    assert_close(
        scale(*(each.to(device) for each in inputs)),
        linear.scale(*(each.double() for each in inputs)),
    )


def test_op():
    check_op(scale, simplex(5, 3), *patch(3))
