import pytest
import torch

from helpers import FLOATS, assert_close, check_op
from hsiforge.ops.moments import moments


@pytest.mark.parametrize(
    ("pixels", "bands", "dtype"), [(700, 70, FLOATS[0]), (131, 15, FLOATS[1]), (1, 1, FLOATS[0])]
)
def test_equals_the_matrix_product(device, pixels, bands, dtype):
    spectra, centre = torch.rand(pixels, bands, dtype=dtype), torch.rand(bands, dtype=dtype)
    rows = torch.cat([0.5 * (spectra - centre).double(), torch.ones(pixels, 1)], 1)
    found = moments(spectra.to(device), centre.to(device), 0.5)
    assert_close(found / pixels, rows.T @ rows / pixels, double=1e-6)


def test_op():
    check_op(moments, torch.rand(9, 5), torch.rand(5), 1.0)
    assert not moments(torch.rand(0, 5), torch.rand(5), 1.0).any()
