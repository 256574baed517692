import pytest
import torch

from helpers import FLOATS, assert_close, check_op
from hsiforge.ops.spectral_gaps import spectral_gaps


@pytest.mark.parametrize(("bands", "dtype"), list(zip((37, 5), FLOATS, strict=True)))
def test_equals_its_definition_and_broadcasts(device, bands, dtype):
    first, second = torch.rand(9, 4, bands, dtype=dtype), torch.rand(4, bands, dtype=dtype)
    u, v = torch.broadcast_tensors(first.double(), second.double())
    wanted = torch.stack([each.square().sum(-1) for each in (u, v, u - v)], -1)
    assert_close(spectral_gaps(first.to(device), second.to(device)), wanted)


def test_op():
    check_op(spectral_gaps, torch.rand(5, 3), torch.rand(3))
