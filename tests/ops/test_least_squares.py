import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import alike_mixtures, assert_optimal, check_op
from hsiforge import unmix
from hsiforge.ops.least_squares import least_squares


@pytest.mark.slow_emulated
@pytest.mark.parametrize(
    ("materials", "pixels"),
    [(1, 1), (2, 7), (4, 301), (8, 9), (12, 9), (13, 50), (20, 9), (32, 19), (3, 0)],
)
@pytest.mark.parametrize("solve", [unmix.fcls, unmix.nnls])
def test_optimal_on_every_backend(device, solve, materials, pixels):
    spectra, endmembers = alike_mixtures(materials, 50, pixels)
    found = solve(torch.tensor(spectra, device=device), endmembers).cpu().numpy()
    assert found.shape == (pixels, materials)
    assert_optimal(found, spectra, endmembers, solve is unmix.fcls)


@given(
    st.integers(1, 32),
    st.integers(1, 40),
    st.integers(0, 999),
    st.sampled_from([0.02, 1]),
    st.sampled_from([0, 0.02]),
    st.booleans(),
)
def test_optimal_with_duplicates_shade_and_too_few_bands(
    materials, bands, seed, alpha, noise, sum_to_one
):
    spectra, endmembers = alike_mixtures(materials, bands, 200, seed, alpha, noise)
    endmembers[seed % materials] = [endmembers[0], 1e-9, 0, endmembers[:2].mean(0)][seed % 4]
    spectra[:materials] = endmembers
    assert_optimal(
        (unmix.fcls if sum_to_one else unmix.nnls)(spectra, endmembers),
        spectra,
        endmembers,
        sum_to_one,
    )


def test_a_pixel_does_not_depend_on_its_neighbours_and_nan_stays_in_its_own(device):
    spectra, endmembers = (torch.tensor(each, device=device) for each in alike_mixtures(6, 30, 41))
    whole = unmix.fcls(spectra, endmembers)
    spectra[7, 3], spectra[9, 0] = torch.nan, torch.inf
    whole[7] = whole[9] = torch.nan
    torch.testing.assert_close(
        unmix.fcls(spectra[3:], endmembers), whole[3:], rtol=0, atol=0, equal_nan=True
    )


def test_op():
    check_op(least_squares, torch.rand(5, 3, dtype=torch.float64), torch.eye(3).double(), True)
