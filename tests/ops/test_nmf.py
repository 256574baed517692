import pytest
import torch

from helpers import assert_close, check_op, simplex
from hsiforge.ops.nmf import nmf_


@pytest.mark.slow_emulated
@pytest.mark.parametrize(
    ("pixels", "materials", "bands"), [(555, 5, 48), (33, 32, 16), (1, 1, 272)]
)
def test_equals_the_update_and_the_sums(device, pixels, materials, bands):
    spectra, endmembers, shares = (
        torch.rand(pixels, bands),
        torch.rand(materials, bands),
        simplex(pixels, materials),
    )
    x, e, a = spectra.double(), endmembers.double(), shares.double()
    a = a * (x @ e.T + 9) / (a @ (e @ e.T + 9) + (a > 1e-4) * 0.35 / a.sqrt())
    shares = shares.to(device)
    sums = nmf_(spectra.to(device), endmembers.to(device), shares, 9.0, 0.7)
    assert_close(shares, a)
    assert_close(sums, a.T @ torch.cat([x, a], 1))


def test_op():
    check_op(nmf_, torch.rand(9, 16), torch.rand(3, 16), simplex(9, 3), 9.0, 0.7)
