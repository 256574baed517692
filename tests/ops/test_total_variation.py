import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hsiforge as hf
from helpers import FLOATS, assert_close, check_op
from reference import linear

CASES = [
    ((13, 17, 198), (-1,)),
    ((2, 9, 7, 5), (-3, -2)),
    ((3, 4, 5, 19), (0, 1, 2, 3)),
    ((2, 5001), (0, 1)),
    ((1, 1, 1), (0, 2)),
    ((0, 5), (1,)),
]


def compare(x, dims):
    exact = x.detach().cpu().double().requires_grad_()
    found, wanted = (
        hf.total_variation(x.requires_grad_(), dims),
        linear.total_variation(exact, dims),
    )
    assert_close(found, wanted, single=1e-6)
    assert_close(
        *torch.autograd.grad(1.5 * found, x), *torch.autograd.grad(1.5 * wanted, exact), 0, 0
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "dims"), CASES)
def test_value_and_gradient_with_ties(device, dtype, shape, dims):
    compare(torch.randn(shape, dtype=dtype).clamp(-1, 1).to(device), dims)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.data())
def test_any_shape(shape, data):
    dims = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    compare(torch.randn(shape), sorted(dims))


def test_same_at_any_thread_count(threads):
    x, results = torch.rand(70, 90, 50), set()
    for count in 1, 2, 5:
        threads(count)
        results.add(float(hf.total_variation(x, (0, 2))))
    assert len(results) == 1


def test_ops_and_second_derivative():
    x = torch.randn(4, 9, dtype=torch.float64, requires_grad=True)
    check_op(torch.ops.hsiforge.total_variation.default, x, [0, 1])
    check_op(torch.ops.hsiforge.total_variation_gradient.default, x, x.sum().detach(), [1])
    assert torch.autograd.gradgradcheck(hf.total_variation, [x])


@pytest.mark.parametrize("dim", [2, (0, -2), (), 0.5])
def test_wrong_dim(dim):
    with pytest.raises((ValueError, TypeError), match="dim"):
        hf.total_variation(torch.rand(3, 3), dim)
