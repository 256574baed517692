import pytest
import torch

from helpers import assert_close, check_op
from hsiforge.ops.blur import blur
from reference import linear


@pytest.mark.parametrize(
    ("shape", "taps"),
    [
        ((2, 9, 31, 150), 5),
        ((2, 9, 7, 3), 21),
        ((1, 2, 40, 999), 3),
        ((1, 1, 1), 3),
        ((0, 4, 2), 3),
    ],
)
def test_equals_the_definition(device, shape, taps):
    values, taps = torch.rand(shape), torch.rand(taps)
    wanted = linear.blur(linear.blur(values.double(), taps.double(), 1), taps.double(), 2)
    assert_close(blur(values.to(device), taps[None].to(device)), wanted)


@pytest.mark.parametrize(("step", "first"), [(2, 0), (3, 1), (6, 2)])
def test_a_step_keeps_the_middle_results(device, step, first):
    values, taps = torch.rand(2, 6, 60, 301, device=device), torch.rand(2, 7, device=device)
    assert blur(values, taps, step).equal(blur(values, taps)[:, first::step, first::step])


def test_op():
    check_op(blur, torch.rand(3, 4, 6), torch.rand(1, 3), 2)
