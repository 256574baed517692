import math

import numpy as np
import pytest
import torch

import hsiforge as hf
from hsiforge import hapke


def slab(n, k, nanometres, micrometres):
    """The light of each pass through the grain, summed pass by pass."""
    outer = ((n - 1) ** 2 + k**2) / ((n + 1) ** 2 + k**2) + 0.05
    inner = 1.014 - 4 / (n * (n + 1) ** 2)
    path = 2 / 3 * (n**2 - (n**2 - 1) ** 1.5 / n) * micrometres * 1000
    passed = math.exp(-4 * math.pi * k / nanometres * path)
    return outer + sum(
        (1 - outer) * passed * (inner * passed) ** turn * (1 - inner) for turn in range(400)
    )


def test_the_slab_equals_its_series_and_inverts_both_ways():
    random = np.random.default_rng(0)
    n, k = random.uniform(1.3, 2, (20, 6)), 10 ** random.uniform(-6, -3, (20, 6))
    wavelengths, size = np.linspace(400, 2500, 6), random.uniform(5, 200, 20)
    w = hapke.slab_albedo(n, k, wavelengths, size)
    np.testing.assert_allclose(w, np.vectorize(slab)(n, k, wavelengths, size[:, None]), rtol=1e-12)
    np.testing.assert_allclose(hapke.absorption_index(w, n, wavelengths, size), k, rtol=1e-8)
    np.testing.assert_allclose(
        hapke.slab_grain_size(w, n, k, wavelengths) / size[:, None], 1, rtol=1e-8
    )
    np.testing.assert_allclose(
        hapke.resized(w, size, 60, n), hapke.slab_albedo(n, k, wavelengths, 60), atol=1e-6
    )


def test_gradcheck():
    inputs = [
        torch.tensor(each, dtype=torch.float64, requires_grad=True)
        for each in ([1.5, 1.7], [0.3, 0.8], 40.0)
    ]
    assert torch.autograd.gradcheck(
        lambda n, k, size: hapke.slab_albedo(n, 1e-3 * k, [500, 900], size), inputs
    )
    assert torch.autograd.gradcheck(
        lambda n, w, size: 1e3 * hapke.absorption_index(w, n, [500, 900], size), inputs
    )
    assert torch.autograd.gradcheck(lambda n, w, size: hapke.resized(w, size, 90, n), inputs)


@pytest.mark.parametrize(("name", "size"), [("e 34um", 34), ("b 120um", 120), ("c 180um", 180)])
def test_a_measured_pyroxene_moves_towards_its_other_sieve_fractions(name, size):
    library = hf.library.usgs1995()
    spectra = library.spectra[
        library.rows(["Hypersthene PYX02.f 60um", f"Hypersthene PYX02.{name}"])
    ]
    albedo = hapke.resized(hapke.albedo(spectra[0], hapke.LABORATORY), 60, size, 1.68)
    moved = hapke.reflectance(albedo, hapke.LABORATORY)
    before, after = (np.sqrt(np.mean((each - spectra[1]) ** 2)) for each in (spectra[0], moved))
    assert after < 0.4 * before


def test_edges():
    np.testing.assert_allclose(
        hapke.resized([1, 0.02, 1.1, np.nan], 10, 300), [1, 0.02, np.nan, np.nan]
    )
    assert np.isnan(hapke.absorption_index([0.02, 1.1], 1.6, 500, 50)).all()
    assert hapke.slab_albedo(1.6, 0, 500, 50) == 1
    for given, message in (
        ((0.9, 0, 500, 50), "from 1 to 5"),
        ((1.6, 0, 0.5, 50), "nanometres"),
        ((1.6, 0, 500, 0), "positive"),
    ):
        with pytest.raises(ValueError, match=message):
            hapke.slab_albedo(*given)
