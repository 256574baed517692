import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hsiforge as hf
from helpers import alike_mixtures, assert_optimal, check_op
from hsiforge.ops.sparse_least_squares import sparse_least_squares
from reference import sparse


@pytest.mark.parametrize("sum_to_one", [False, True])
def test_optimal_on_every_backend_and_nan_stays_in_its_pixel(device, sum_to_one):
    spectra, library = alike_mixtures(37, 6, 3)
    spectra[1, 2] = np.nan
    cube = torch.tensor(spectra, device=device)
    found = hf.unmix.sunsal(cube, library, sparsity=0.01, sum_to_one=sum_to_one).cpu().numpy()
    assert np.isnan(found[1]).all()
    assert_optimal(found[::2], spectra[::2], library, sum_to_one, 0.01)


@given(st.integers(1, 300), st.integers(1, 60), st.integers(0, 999), st.booleans(), st.booleans())
def test_optimal_with_duplicates_shade_and_few_bands(count, bands, seed, priced, sum_to_one):
    spectra, library = alike_mixtures(count, bands, 30, seed, 0.02, 0.02 * (seed % 3))
    library[seed % count] = [library[0], 1e-9, 0, library[:2].mean(0)][seed % 4]
    spectra[:2] = library[-1], 0 * library[0]
    found = hf.unmix.sunsal(spectra, library, sparsity=0.01 * priced, sum_to_one=sum_to_one)
    assert_optimal(found, spectra, library, sum_to_one, 0.01 * priced)


def test_equals_quadprog_on_the_498_spectra_of_usgs_1995(data):
    library = hf.io.read_library(data / "libraries/usgs1995/USGS_1995_Library.mat").spectra
    random = np.random.default_rng(0)
    spectra = random.dirichlet([1] * 5, 6) @ library[random.integers(498, size=5)]
    spectra += 0.01 * random.normal(size=spectra.shape)
    found = hf.unmix.sunsal(spectra, library, sparsity=1e-3)
    np.testing.assert_allclose(found, sparse.exact(spectra, library, 1e-3), atol=1e-8)


def test_op():
    check_op(sparse_least_squares, torch.rand(5, 32).double(), torch.eye(3, 32).double(), True, 3)
