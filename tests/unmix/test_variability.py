"""The methods for spectral variability and for libraries, as users call them."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import alike_mixtures, matched_degrees, minerals
from hsiforge import metrics, unmix
from hsiforge.unmix import blocks


def mesma(cube, spectra, mask=None, **settings):
    return unmix.mesma(cube, spectra, ["a", "b", "a", "c"][: len(spectra)], mask, **settings)


def by_class(solve, cube, spectra, mask=None):
    return unmix.by_class(solve(cube, spectra, mask), spectra, [7, 3, 7, 1][: len(spectra)])


METHODS = {
    "elmm": unmix.elmm,
    "plmm": unmix.plmm,
    "mesma": mesma,
    "mesma with shade": partial(mesma, shade=True),
    "sunsal": partial(by_class, unmix.sunsal),
    "sunsal_tv": partial(by_class, unmix.sunsal_tv),
}
each_method = pytest.mark.parametrize("solve", METHODS.values(), ids=METHODS)


def test_elmm_beats_fcls_on_jasper_given_the_same_endmembers(jasper):
    for scene in hf.Recipe.load("jasper", size=64).scene(0), jasper:
        given = scene.cube, scene.endmembers
        found = unmix.elmm(*given)
        own = metrics.score(scene, found.pixel_endmembers, found.abundances)
        shared = metrics.score(scene, scene.endmembers, unmix.fcls(*given))
        assert own.abundance_rmse < shared.abundance_rmse
        assert own.reconstruction_rmse < shared.reconstruction_rmse / 2
        assert scene is jasper or own.pixel_rmse < shared.pixel_rmse


def test_plmm_mends_its_start_and_its_pixels_endmembers_fit_best():
    scene = minerals(size=32, snr=40)
    start = scene.endmembers.lerp(scene.endmembers.mean(0), 0.2)
    found = unmix.plmm(scene.cube, start, smoothness=0, volume=0)
    before, after = (matched_degrees(e, scene.endmembers).mean() for e in (start, found.endmembers))
    assert after < before / 2
    own, shared = (
        metrics.reconstruction_rmse(scene.cube, each, found.abundances)
        for each in (found.pixel_endmembers, found.endmembers)
    )
    assert own < 0.8 * shared


def test_plmms_defaults_improve_on_vca_on_real_jasper(jasper):
    start = unmix.vca(jasper.cube, 4)
    found = unmix.plmm(jasper.cube, start).endmembers
    before, after = (matched_degrees(e, jasper.endmembers).mean() for e in (start, found))
    assert after < before


@each_method
def test_scale_bad_pixels_and_blocks_change_nothing_and_the_input_is_kept(solve, monkeypatch):
    spectra, endmembers = alike_mixtures(4, 30, 99)
    cube, mask = spectra.reshape(9, 11, 30), np.arange(99).reshape(9, 11) % 13 != 3
    wanted = solve(cube, endmembers, mask)
    for each in wanted.abundances, wanted.pixel_endmembers[..., 0]:
        assert isinstance(each, np.ndarray) and np.array_equal(np.isfinite(each).all(-1), mask)
    monkeypatch.setattr(blocks, "_BLOCK_VALUES", 700)
    for scale, dtype in (1e-7, np.float64), (1e20, np.float32):
        given = (scale * cube).astype(dtype), (scale * endmembers).astype(dtype)
        given[0][~mask, 7] = np.inf
        kept = given[0].copy()
        found = pickle.loads(pickle.dumps(solve(*given)))
        assert found.pixel_endmembers.dtype == dtype and np.array_equal(given[0], kept)
        np.testing.assert_allclose(found.abundances, wanted.abundances, atol=2e-4)
        np.testing.assert_allclose(
            found.pixel_endmembers[mask] / scale, wanted.pixel_endmembers[mask], atol=5e-3
        )


@each_method
def test_black_duplicate_and_wholly_masked_input(solve):
    cube, spectra = torch.rand(3, 4, 9), torch.rand(4, 9)
    cube[0], spectra[1], spectra[2] = 0, 0, spectra[0]
    assert solve(cube, spectra.clone().requires_grad_()).abundances[1:].isfinite().all()
    assert solve(cube[:1, :1] + 1, spectra[:1]).pixel_endmembers.shape == (1, 1, 1, 9)
    assert solve(cube, spectra, torch.zeros(3, 4, dtype=torch.bool)).abundances.isnan().all()
    with pytest.raises(ValueError, match="8 bands but the cube has 9"):
        solve(cube, spectra[:, 1:])


@pytest.mark.parametrize("solve", [unmix.elmm, unmix.plmm])
def test_a_list_of_spectra_has_no_neighbours(solve):
    spectra, endmembers = alike_mixtures(3, 30, 40)
    found, turned = solve(spectra, endmembers), solve(np.roll(spectra, 7, 0), endmembers)
    np.testing.assert_allclose(
        np.roll(found.pixel_endmembers, 7, 0), turned.pixel_endmembers, atol=1e-9
    )
    assert solve(spectra[0], endmembers).pixel_endmembers.shape == (3, 30)
    with pytest.raises(ValueError, match="not a batch"):
        solve(spectra.reshape(2, 4, 5, 30), endmembers)


def test_mesma_finds_each_pixels_own_spectra_in_order_of_first_mention():
    random = np.random.default_rng(0)
    library, groups = random.random((9, 40)), ["z", "a", "m"] * 3
    members = 3 * random.integers(3, size=(50, 3)) + np.arange(3)
    shares, light = random.dirichlet([3] * 3, 50), random.uniform(0.3, 0.9, (50, 1))
    spectra = light * np.einsum("nr,nrb->nb", shares, library[members])
    spectra[0] = random.random(40)
    found = unmix.mesma(spectra, library, groups, shade=True, max_rmse=1e-3)
    assert np.isnan(found.abundances[0]).all() and (found.members[0] == -1).all()
    assert np.array_equal(found.members[1:], members[1:])
    np.testing.assert_allclose(
        np.c_[found.abundances, found.shade][1:], np.c_[shares, 1 - light][1:]
    )
    with pytest.raises(ValueError, match="8 labels but there are 9"):
        unmix.mesma(spectra, library, groups[1:])
    with pytest.raises(ValueError, match=r"models, over the limit"):
        unmix.mesma(spectra, random.random((2000, 40)), range(2000))


def test_bundles_gather_each_material_by_seed_and_leave_out_masked_pixels():
    scene = minerals(snr=40, size=48)
    cube, mask = scene.cube.clone(), torch.arange(48).expand(48, 48) > 3
    cube[~mask] = torch.rand(205)
    spectra, groups = unmix.bundles(cube, 4, 1, mask)
    angles = metrics.spectral_angle(spectra[:, None], scene.endmembers).rad2deg().min(1)
    assert len(spectra) == 40 and angles.values.max() < 3
    assert len(set(zip(groups, angles.indices.tolist(), strict=True))) == len(set(groups)) == 4
    assert spectra.equal(unmix.bundles(cube, 4, 1, mask).spectra)
    assert not spectra.equal(unmix.bundles(cube, 4, 2, mask).spectra)


@each_method
def test_on_a_gpu(gpu, solve):
    scene = minerals(size=12)
    scene.mask[3, 4] = False
    found, wanted = (solve(s.cube, s.endmembers, s.mask) for s in (scene.to(gpu), scene))
    assert found.pixel_endmembers.is_cuda
    torch.testing.assert_close(
        found.abundances.cpu(), wanted.abundances, rtol=0, atol=1e-3, equal_nan=True
    )
