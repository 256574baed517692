import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import alike_mixtures, check_op
from hsiforge import unmix
from hsiforge.ops.mesma import best_models
from reference.mesma import mesma


def assert_exhaustive(spectra, library, groups, most, shade, device="cpu", min_gain=0.0):
    dark = None if shade is False else np.zeros(library.shape[1]) if shade is True else shade
    errors, fractions = mesma(spectra, library, groups, most, dark, min_gain=min_gain)
    cube = torch.tensor(spectra, device=device)
    found = unmix.mesma(cube, library, groups, max_materials=most, shade=shade, min_gain=min_gain)
    fit = torch.einsum("nr,nrb->nb", found.abundances, found.pixel_endmembers)
    np.testing.assert_allclose((fit - cube).square().mean(1).sqrt().cpu(), errors, atol=1e-7)
    return found, fractions


@pytest.mark.parametrize(("most", "shade", "pixels"), [(3, False, 70), (4, True, 3)])
def test_equals_exhaustive_search_on_every_backend(device, most, shade, pixels):
    spectra, library = alike_mixtures(9, 20, pixels)
    groups = list("abacbdcab")
    found, fractions = assert_exhaustive(spectra, library, groups, most, shade, device)
    members, shares, spread = (
        found.members.cpu().numpy(),
        found.abundances.cpu().numpy() * (1 - fractions[:, -1:]),
        np.zeros_like(fractions),
    )
    np.put_along_axis(spread, members, shares, 1)  # an absent class, -1, goes to shade's column
    np.testing.assert_allclose(spread[:, :-1], fractions[:, :-1], atol=1e-8)
    assert all(
        groups[m] == name for row in members for m, name in zip(row, "abcd", strict=True) if m >= 0
    )


@given(st.integers(1, 8), st.integers(1, 6), st.integers(0, 999), st.sampled_from([0, 0.004]))
def test_equals_exhaustive_search_with_duplicates_and_any_shade(count, most, seed, min_gain):
    spectra, library = alike_mixtures(count, 12, 20, seed)
    if seed % 2 and not min_gain:
        library[-1] = library[0]
    groups = np.random.default_rng(seed).integers(6, size=count).tolist()
    shade = [False, True, np.full(12, 0.03)][seed % 3]
    assert_exhaustive(spectra, library, groups, most, shade, min_gain=min_gain)


def test_op():
    products, gram = torch.rand(4, 5).double(), torch.eye(4).double()
    check_op(best_models, products, gram, torch.tensor([2, 2, 4, 4]), 2, False, 0.8)
