import pytest
import torch

from helpers import check_op, simplex
from hsiforge.ops.endmember_sums import endmember_sums


@pytest.mark.parametrize(
    ("pixels", "materials", "bands", "dtype", "tolerance"),
    [(1301, 5, 19, torch.float32, 2e-6), (7, 32, 260, torch.float64, 1e-12)],
)
def test_equals_its_definition(device, pixels, materials, bands, dtype, tolerance):
    spectra = torch.rand(pixels, bands, dtype=dtype)
    old, new = simplex(2, pixels, materials, dtype=torch.float64).mT
    part = (old * new).sum(0) / (0.7 + old.square().sum(0))
    wanted = torch.cat([new * (1 - part) @ spectra.double(), new * part @ old.T, new @ new.T], 1)
    found = endmember_sums(spectra.to(device), old.to(device), new.to(device), 0.7)
    torch.testing.assert_close(found.cpu(), wanted, rtol=tolerance, atol=0)


def test_op():
    check_op(endmember_sums, torch.rand(5, 7), *torch.rand(2, 3, 5).double(), 0.5)
