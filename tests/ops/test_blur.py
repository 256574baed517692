import pytest
import torch

from helpers import assert_close, check_op
from hsiforge.ops.blur import blur
from reference import linear


@pytest.mark.parametrize(
    ("shape", "dim", "taps"),
    [((2, 9, 31, 150), 1, 5), ((2, 9, 7, 3), 2, 21), ((1, 1, 1), 1, 3), ((0, 4, 2), 1, 3)],
)
def test_equals_the_definition(device, shape, dim, taps):
    values, taps = torch.rand(shape), torch.rand(taps)
    assert_close(
        blur(values.to(device), taps.to(device), dim),
        linear.blur(values.double(), taps.double(), dim),
    )


@pytest.mark.parametrize(("step", "first"), [(2, 0), (3, 1), (6, 2)])
def test_a_step_keeps_the_middle_results(device, step, first):
    values, taps = torch.rand(2, 12, 70, device=device), torch.rand(2, 7, device=device)
    assert torch.equal(blur(values, taps, 1, step), blur(values, taps, 1)[:, first::step])


def test_op():
    check_op(blur, torch.rand(3, 4, 5), torch.rand(3), 1)
