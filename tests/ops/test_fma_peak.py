import pytest
import torch

from helpers import FLOATS, assert_close
from hsiforge.ops.fma_peak import CHAINS, fma_peak


@pytest.mark.parametrize("dtype", FLOATS)
def test_does_every_step_that_it_counts(device, dtype):
    values = torch.ones(48, dtype=dtype, device=device)
    operations = fma_peak(values, 7)
    assert_close(values.sum() - 48 * sum(range(CHAINS)), torch.tensor(operations / 2))
