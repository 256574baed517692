import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io

import hsiforge as hf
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
    A = plug_in("FCLS", mode="supervised").compute_abundances(
        Y, scene.endmembers.T.numpy(), p=4, **sizes
    )
    np.testing.assert_allclose(A, scene.abundances.flatten(0, 1).T, atol=0.03)


# The keys of HySUPP's config/model files, which it gives to a constructor.
SUNSAL = {"lambd": 1e-3, "positivity": True, "AL_iters": 1000, "tol": 1e-4}
ELMM = {"lambda_s": 0.5, "lambda_a": 0.01, "lambda_psi": 0.05, "norm": "1,1", "maxiter_anls": 100}
ELMM |= {"root_matlab": "", "verbose": False, "maxiter_admm": 100, "eps_admm_abs": 0.01}
ELMM |= {"eps_s": 0.001, "eps_a": 0.001, "eps_psi": 0.001, "eps_admm_rel": 0.01}
CNNAEU = {"scale": 3.0, "epochs": 1, "lr": 0.0003, "batch_size": 125, "patch_size": 40}


@pytest.mark.parametrize(
    ("name", "settings"),
    [("NMF", {"iterations": 5}), ("CNNAEU", CNNAEU), ("ELMM", ELMM), ("PLMM", {})],
)
def test_hysupp_blind_methods(scene, name, settings):
    Y, model = scene.cube.flatten(0, 1).T.numpy(), plug_in(name, mode="blind", **settings)
    E, A = model.compute_endmembers_and_abundances(Y, 4, H=9, W=14)
    assert (E.shape, A.shape) == ((205, 4), (4, 126)) and np.allclose(A.sum(0), 1)
    assert name == "CNNAEU" or np.abs(E @ A - Y).mean() < 0.02


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SUnSAL", SUNSAL),
        ("SUnSALTV", {"lambd": 1e-3, "lambd_tv": 1e-3}),
        ("MESMA", {"max_materials": 4}),
    ],
)
def test_hysupp_sparse_methods_on_an_exported_dictionary(scene, tmp_path, name, settings):
    hf.write_scene(scene, tmp_path / "a.mat", dictionary="usgs")
    data = scipy.io.loadmat(tmp_path / "a.mat")
    D, index = data["D"], list(data["index"].squeeze())
    assert D.shape == (205, data["M"].item()) and 20 < D.shape[1] <= len(hf.library.usgs().names)
    np.testing.assert_allclose(D[:, index], data["E"], atol=1e-6)
    A = plug_in(name, mode="semi", **settings).compute_abundances(data["Y"], D, p=4, H=9, W=14)
    assert len(A) == D.shape[1] and np.abs(A[index] - data["A"]).mean() < 0.01
    assert hf.read_scene(tmp_path / "a.mat") == scene


def test_a_dictionary_gains_the_endmembers_that_it_lacks(scene, tmp_path):
    library = hf.library.Library(("a", "b"), np.stack([np.ones(205), scene.endmembers[2]]), None)
    hf.write_scene(scene, tmp_path / "a.mat", dictionary=library)
    assert scipy.io.loadmat(tmp_path / "a.mat")["index"].tolist() == [[2, 3, 1, 4]]
    with pytest.raises(ValueError, match="only the format hysupp"):
        hf.write_scene(scene, tmp_path / "a.npz", dictionary=library)


def test_hysupp_settings_that_cannot_be_honoured_are_refused():
    with pytest.raises(ValueError, match="only positivity=True"):
        plug_in("SUnSAL", positivity=False)
    with pytest.raises(ValueError, match="no setting 'K1'"):
        plug_in("NMF", K1=5)
