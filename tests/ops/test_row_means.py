import pytest
import torch

from helpers import assert_close, check_op
from hsiforge.ops.row_means import row_means


@pytest.mark.parametrize("shape", [(2, 3, 37, 43), (1, 1), (2, 32768, 1), (0, 4, 2)])
def test_equals_the_definition(device, shape):
    values, gains = torch.rand(shape), torch.rand(shape[:-1])
    exact, squares = values.double(), gains.double()[..., None] ** 2
    plain, gained = torch.cat([exact, exact**2], -1), torch.cat([exact * squares, squares], -1)
    assert_close(row_means(values.to(device), None), plain.mean(-2), 1e-6)
    assert_close(row_means(values.to(device), gains.to(device)), gained.mean(-2), 1e-6)


def test_is_a_proper_op():
    check_op(row_means, torch.rand(2, 5, 7), torch.rand(2, 5))
