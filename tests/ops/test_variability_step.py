import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import alike_mixtures, check_op
from hsiforge import unmix
from hsiforge.ops.variability_step import variability_step_
from reference import sparse, variability

ELMM = {"tightness": 0.6, "smoothness": 0.004, "scale_smoothness": 0.3}
PLMM = {"tightness": 0.8, "smoothness": 0.02, "volume": 0.1}


def image(materials, height, width, seed=0):
    spectra, endmembers = alike_mixtures(materials, 45, height * width, seed)
    return spectra.reshape(height, width, -1), endmembers


def assert_as_defined(name, cube, endmembers, iterations, device="cpu"):
    """Against the iteration that makes every pixel's endmembers."""
    weights = {"iterations": iterations, **(ELMM if name == "elmm" else PLMM)}
    wanted = getattr(variability, name)(cube, endmembers, explicit=True, **weights)
    found = getattr(unmix, name)(
        torch.tensor(cube, device=device), endmembers, tolerance=0, **weights
    )
    for mine, theirs in zip(
        (found.abundances, found.scale) if name == "elmm" else found, wanted, strict=True
    ):
        np.testing.assert_allclose(mine.cpu(), theirs, atol=1e-6)


@pytest.mark.slow_emulated
@pytest.mark.parametrize(("name", "materials"), [("elmm", 4), ("plmm", 7)])
def test_equals_its_definition_on_every_backend(device, name, materials):
    assert_as_defined(name, *image(materials, 5, 11), 1, device)


@settings(max_examples=25)
@given(
    st.integers(1, 12), st.integers(1, 30), st.integers(1, 30), st.sampled_from(["elmm", "plmm"])
)
def test_equals_its_definition_at_any_shape(materials, height, width, name):
    assert_as_defined(name, *image(materials, height + 2, width, seed=width), 4)


@pytest.mark.parametrize("solve", [unmix.elmm, unmix.plmm])
def test_threads_change_nothing(threads, solve):
    given, results = image(4, 7, 600), []
    for count in 1, 3, 8:
        threads(count)
        results.append(solve(*given, smoothness=0.01, iterations=3).abundances)
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-10)


def test_the_steps_converge_to_the_papers_minima_around_a_hole():
    """For the endmembers of the start: the abundances by cvxopt, and the scales by their equations."""
    (cube, endmembers), mask = image(3, 4, 5), np.arange(20).reshape(4, 5) != 7
    spectra, steps, ones = cube[mask], sparse.differences(mask), np.ones((19, 3))
    start = unmix.scls(spectra, endmembers)
    # The authors' formula.
    systems = start[:, :, None] * start[:, None] + 0.6 * np.eye(3)
    own = np.linalg.solve(systems, start[:, :, None] * spectra[:, None] + 0.6 * endmembers)
    found = unmix.elmm(cube, endmembers, mask, **ELMM, iterations=1, steps=600)
    terms = own @ own.transpose(0, 2, 1), np.einsum("nrb,nb->nr", own, spectra)
    wanted = sparse.exact_with_total_variation(*terms, mask, 0.004, True)
    np.testing.assert_allclose(found.abundances[mask], wanted, atol=1e-5)
    for m, endmember in enumerate(endmembers):
        system = 0.6 * endmember @ endmember * np.eye(19) + 0.3 * steps.T @ steps
        scale = np.linalg.solve(system, 0.6 * own[:, m] @ endmember)
        np.testing.assert_allclose(found.scale[mask][:, m], scale, atol=1e-9)

    own = variability.own_endmembers(
        spectra, endmembers, unmix.fcls(spectra, endmembers), ones, 0.8
    )
    shares = unmix.plmm(cube, endmembers, mask, **PLMM, iterations=1, steps=300).abundances[mask]
    gains = np.einsum("nrb,nb->nr", own, spectra - np.einsum("nr,nrb->nb", shares, own))
    gains -= 2 * 0.02 * steps.T @ steps @ shares
    gains -= (gains * shares).sum(1, keepdims=True)
    assert gains.max() < 1e-8 and np.abs(gains * shares).max() < 1e-8


def test_op():
    shapes = (4, 5, 3), (4, 5), (6, 4, 5), (6, 4, 5), (3, 2, 4, 5)
    products, squares, anchor, state, flows = (torch.rand(each).double() for each in shapes)
    known = products, squares, torch.eye(3).double(), anchor, state
    check_op(
        variability_step_, *known, 0.5, 0.1, flows, torch.ones(4, 5).double(), 0.1, 1.0, 0.1, 1.0
    )
