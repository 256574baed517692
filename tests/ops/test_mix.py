import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hsiforge as hf
from helpers import FLOATS, assert_close, check_op
from reference import linear

# pixels, the endmembers' leading axes, materials, bands
CASES = [
    ((7, 11), (), 4, 198),
    ((1, 1), (), 1, 1),
    ((), (), 3, 5),
    ((3, 5, 7), (3, 1, 1), 32, 37),
    ((2, 5, 3), (1, 5, 1), 2, 3),
    ((9, 5), (9, 5), 5, 64),
    ((3, 2), (3, 2), 11, 133),
    ((0, 4), (), 4, 10),
    ((4,), (), 0, 6),
]


@pytest.mark.slow_emulated
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("pixels", "leading", "materials", "bands"), CASES)
def test_values_and_gradients(device, dtype, pixels, leading, materials, bands):
    exact = [
        torch.rand(*shape, dtype=dtype).double().requires_grad_()
        for shape in ((*pixels, materials), (*leading, materials, bands))
    ]
    inputs = [each.detach().to(device, dtype).requires_grad_() for each in exact]
    found, wanted = hf.mix(*inputs), linear.mix(*exact)
    assert_close(found, wanted)
    upstream = torch.rand_like(wanted)
    gradients = torch.autograd.grad(found, inputs, upstream.to(found))
    for mine, theirs in zip(gradients, torch.autograd.grad(wanted, exact, upstream), strict=True):
        assert_close(mine, theirs)


@given(st.integers(1, 40), st.integers(1, 33), st.integers(1, 70), st.booleans())
def test_any_shape(pixels, materials, bands, shared):
    weights, spectra = torch.rand(pixels, materials), torch.rand(pixels, materials, bands)
    spectra = spectra[0] if shared else spectra
    assert_close(hf.mix(weights, spectra), linear.mix(weights.double(), spectra.double()))


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 1)])
def test_second_derivatives(leading):
    inputs = [
        torch.rand(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 3, 2), (*leading, 2, 3))
    ]
    assert torch.autograd.gradgradcheck(hf.mix, inputs)


def test_ops():
    weights, spectra = torch.rand(5, 3, requires_grad=True), torch.rand(5, 3, 9, requires_grad=True)
    check_op(torch.ops.hsiforge.mix.default, weights, spectra)
    check_op(
        torch.ops.hsiforge.mix_transposed.default, torch.rand(5, 9, requires_grad=True), spectra
    )
    check_op(
        torch.ops.hsiforge.mix_out.default, weights.detach(), spectra.detach(), torch.zeros(5, 9)
    )


@pytest.mark.parametrize("bands", [1, 3, 8, 45])
def test_the_transpose_sums_a_float32_cube_in_float64(device, bands):
    cube, spectra = torch.rand(9, bands), torch.rand(7, bands, dtype=torch.float64)
    found = torch.ops.hsiforge.mix_transposed(cube.to(device), spectra.to(device))
    torch.testing.assert_close(found.cpu(), cube.double() @ spectra.T, rtol=1e-14, atol=0)


def test_the_widening_transpose_has_gradients():
    inputs = torch.rand(5, 9).requires_grad_(), torch.rand(3, 9).double().requires_grad_()
    check_op(torch.ops.hsiforge.mix_transposed.default, *inputs)
    found = torch.ops.hsiforge.mix_transposed(*inputs).square().sum()
    wanted = (inputs[0].double() @ inputs[1].T).square().sum()
    torch.testing.assert_close(*(torch.autograd.grad(each, inputs) for each in (found, wanted)))


def test_public_functions_compile_whole_with_the_default_compiler():
    def loss(weights, spectra):
        albedo = hf.mix(weights, spectra)
        return hf.total_variation(hf.hapke.reflectance(albedo, hf.Geometry(40, 10, 30)), (0, -1))

    weights, spectra = torch.rand(6, 3) / 3, torch.rand(3, 20, requires_grad=True)
    results = [each(weights, spectra) for each in (torch.compile(loss, fullgraph=True), loss)]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(result, spectra) for result in results))


def test_nan_spoils_only_its_pixel(device):
    weights = torch.rand(9, 3, device=device)
    weights[4, 1] = torch.nan
    spoiled = hf.mix(weights, torch.rand(3, 21, device=device)).isnan()
    assert spoiled[4].all() and spoiled.sum() == 21


def test_out_may_be_numpy_strided_or_an_input():
    weights, spectra = np.random.default_rng(0).random((2, 6, 6))
    wanted = weights @ spectra
    for out in np.empty((6, 6)), np.empty((6, 12))[:, ::2], weights:
        assert hf.mix(weights, spectra, out=out) is out
        np.testing.assert_allclose(out, wanted)


@pytest.mark.parametrize(
    ("weights", "spectra", "out", "message"),
    [
        ((5, 4), (198, 4), None, "abundances has 4 materials but endmembers has 198"),
        ((5, 5, 4), (5, 4, 9), None, r"leading axes \[5\] but abundances has \[5, 5\]"),
        ((5, 4), (4,), None, r"endmembers \[..., materials, bands\]"),
        ((5, 4), (4, 9), (5, 8), r"out must have shape \[5, 9\]"),
    ],
)
def test_wrong_shapes(weights, spectra, out, message):
    with pytest.raises(ValueError, match=message):
        hf.mix(torch.rand(weights), torch.rand(spectra), out and torch.empty(out))


def test_out_refuses_to_drop_gradients_or_precision():
    with pytest.raises(ValueError, match="gradients"):
        hf.mix(torch.rand(2, requires_grad=True), torch.rand(2, 3), torch.empty(3))
    with pytest.raises(TypeError, match="out must be"):
        hf.mix(torch.rand(2), torch.rand(2, 3), torch.empty(3, dtype=torch.float64))
