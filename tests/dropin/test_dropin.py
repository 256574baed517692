import importlib
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import matched_degrees, minerals
from hsiforge.dropin import pysptools as ours


@pytest.fixture
def theirs(monkeypatch):
    """pysptools, given back the names that NumPy and SciPy have since removed."""
    import pysptools.abundance_maps
    import pysptools.eea
    import scipy.linalg
    from cvxopt import solvers

    for tolerance in "abstol", "reltol":  # or its FCLS stops 0.006 short
        monkeypatch.setitem(solvers.options, tolerance, 1e-13)
    monkeypatch.setattr(np, "float", float, raising=False)
    monkeypatch.setattr(np, "int", int, raising=False)
    determinant = SimpleNamespace(sdet_c=lambda matrix: [np.linalg.det(matrix)])
    monkeypatch.setattr(scipy.linalg, "_flinalg", determinant, raising=False)
    return pysptools


@pytest.fixture(scope="module")
def scene():
    return minerals(size=(9, 14))


@pytest.mark.parametrize("options", [{}, {"normalize": True}, {"mask": np.eye(9, 14, dtype=bool)}])
@pytest.mark.parametrize("name", ["FCLS", "NNLS", "UCLS"])
def test_maps_equal_pysptools(theirs, scene, name, options):
    spectra = scene.endmembers.double().numpy()
    cube = (0.2 + 0.2 * scene.abundances.double().numpy()) @ spectra  # where its NNLS is right too
    if name == "FCLS":
        cube = scene.cube.double().numpy()
    if name == "NNLS" and options.get("normalize"):
        cube[0, 0, :2] = spectra.min(), spectra.max()
    found, wanted = (
        getattr(each.abundance_maps, name)().map(cube, spectra, **options)
        for each in (ours, theirs)
    )
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_flat_fcls_fits_at_least_as_well_as_pysptools(theirs, scene):
    from pysptools.abundance_maps import amaps

    given = scene.cube.flatten(0, 1).double().numpy(), scene.endmembers.double().numpy()
    found, wanted = ours.abundance_maps.amaps.FCLS(*given), amaps.FCLS(*given)
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    mine, other = (np.square(each @ given[1] - given[0]).sum(1) for each in (found, wanted))
    assert (mine <= other + 1e-7).all()


@pytest.mark.parametrize("normalize", [False, True])
def test_nfindr_picks_the_pixels_that_pysptools_does(theirs, scene, normalize):
    finders = ours.eea.NFINDR(), theirs.eea.NFINDR()
    found, wanted = (
        f.extract(scene.cube.numpy(), 4, normalize=normalize, ATGP_init=True) for f in finders
    )
    assert sorted(finders[0].get_idx()) == sorted(finders[1].get_idx())
    assert found.dtype == wanted.dtype and sorted(found.tolist()) == sorted(wanted.tolist())


def test_nfindr_with_a_mask_and_a_transform_gives_places_in_the_cube(scene):
    cube, finder = scene.cube.numpy(), ours.eea.NFINDR()
    found = finder.extract(
        cube, 4, scene.abundances[..., 1:].numpy(), mask=np.indices((9, 14))[1] > 3
    )
    assert all(
        x > 3 and (cube[y, x] == row).all()
        for (x, y), row in zip(finder.get_idx(), found, strict=True)
    )


def plug_in(name, **settings):
    return getattr(importlib.import_module("hsiforge.dropin.hysupp"), name)(**settings)


@pytest.mark.parametrize("name", ["VCA", "SISAL", "NFINDR", "NABO", "SPICE"])
def test_hysupp_extractors_and_fcls(name):
    scene = minerals(size=(30, 40))
    Y, sizes = scene.cube.flatten(0, 1).T.numpy(), {"H": 30, "W": 40}
    E = plug_in(name).extract_endmembers(Y, 4, seed=1, **sizes)
    assert E.shape == (205, 4) and matched_degrees(E.T, scene.endmembers).max() < 2
    A = plug_in("FCLS").compute_abundances(Y, scene.endmembers.T.numpy(), p=4, **sizes)
    np.testing.assert_allclose(A, scene.abundances.flatten(0, 1).T, atol=0.03)


@pytest.mark.parametrize(
    ("name", "settings"), [("NMF", {"iterations": 5}), ("CNNAEU", {"epochs": 1})]
)
def test_hysupp_blind_methods(scene, name, settings):
    Y = scene.cube.flatten(0, 1).T.numpy()
    E, A = plug_in(name, **settings).compute_endmembers_and_abundances(Y, 4, H=9, W=14)
    assert (E.shape, A.shape) == ((205, 4), (4, 126)) and np.allclose(A.sum(0), 1)
