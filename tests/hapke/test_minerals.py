import numpy as np
import pytest
import torch

import hsiforge as hf
from helpers import simplex
from hsiforge import hapke

BASALT = hf.Photometry(b=0.42, c=0.32, h=0.14, b0=0.16, roughness=25)
GRAINS = {"density": [2.7, 3.4, 3.3], "grain_size": [80, 60, 120]}


def rmse(found, wanted):
    return float((torch.as_tensor(found) - torch.as_tensor(wanted)).square().nanmean().sqrt())


def seen(preset, size=32, **changes):
    scene = hf.Recipe.load(preset, size=size, **changes).scene(0)
    return scene, hf.Geometry(scene.incidence, scene.emergence, scene.azimuth)


@pytest.mark.parametrize("by_mass", [False, True])
def test_a_noisy_scenes_fractions_are_found_within_their_errors(by_mass):
    scene, geometry = seen("basalt", sensor={"snr": 45}, abundances={"kind": "dirichlet"})
    grains, truth = (GRAINS, scene.mass_fractions) if by_mass else ({}, scene.abundances)
    found = hapke.minerals(
        scene.cube, scene.endmembers, geometry, BASALT, mask=scene.mask, **grains
    )
    assert found.by_mass == by_mass and rmse(found.fractions, truth) < 0.01
    inside = scene.mask & (scene.abundances > 0.05).all(-1)
    scores = ((found.fractions - truth) / found.errors)[inside]
    assert len(scores) > 100 and 0.8 < scores.std() < 1.25


def test_minerals_may_each_have_their_own_photometry(device):
    scene, geometry = seen("regolith", 12)
    mixing = hf.Recipe.load("regolith").settings["mixing"]
    photometry = hf.Photometry(
        **{name: mixing[name] for name in ("b", "c", "h", "b0", "roughness")}
    )
    found = hapke.minerals(
        scene.cube.to(device), scene.endmembers, geometry, photometry, mask=scene.mask
    )
    assert rmse(found.fractions.cpu(), scene.abundances) < 1e-3
    assert (found.fractions.isnan().any(-1).cpu() == ~scene.mask).all()


def test_few_of_a_large_library_are_found():
    library, random = hf.library.usgs1995(), np.random.default_rng(0)
    rows = np.array([random.choice(498, 3, replace=False) for _ in range(100)])
    truth = np.zeros((100, 498))
    np.put_along_axis(truth, rows, 0.1 + 0.7 * random.dirichlet([1, 1, 1], 100), 1)
    clean = hapke.reflectance(
        truth @ hapke.albedo(library.spectra, hapke.LABORATORY), hf.Geometry(50)
    )
    noisy = clean + 2e-4 * random.normal(size=clean.shape)
    plain, found = (
        hapke.minerals(noisy, library.spectra, hf.Geometry(50), significance=each)
        for each in (0, None)
    )
    exact = ((found.fractions > 0) == (truth > 0)).all(1)
    assert exact.mean() > 0.6 and (plain.fractions > 0).sum(1).mean() > 10
    assert rmse(found.fractions, truth) < rmse(plain.fractions, truth)
    assert (np.isnan(found.errors) == (found.fractions == 0)).all()
    # What is kept is fitted anew.
    albedos, kept = hapke.albedo(library.spectra, hapke.LABORATORY), found.fractions[0] > 0
    alone = hapke.minerals(noisy[0], library.spectra[kept], hf.Geometry(50))
    np.testing.assert_allclose(found.fractions[0, kept], alone.fractions, atol=1e-7)
    residual = hapke.albedo(noisy, hf.Geometry(50), clip=True) - found.fractions @ albedos
    np.testing.assert_allclose(found.misfit, np.sqrt(np.square(residual).mean(1)), rtol=1e-5)
    assert (hapke.minerals(noisy, library.spectra, hf.Geometry(50), most=2).fractions > 0).sum(
        1
    ).max() == 2


def test_too_few_minerals_have_large_errors():
    spectra = 0.1 + 0.5 * torch.rand(3, 50, dtype=torch.float64)
    albedos = hapke.albedo(spectra, hapke.LABORATORY)
    mixture = hapke.intimate([0.4, 0.4, 0.2], albedos, hapke.LABORATORY)
    mixture += 1e-5 * torch.randn_like(mixture)
    assert hapke.minerals(mixture, spectra).errors.max() < 1e-4
    assert hapke.minerals(mixture, spectra, most=2).errors[:2].min() > 1e-2


def test_an_image_shares_its_few_spectra_even_a_rare_one():
    library = hf.library.usgs1995()
    rows = library.rows(
        ["Augite WS588", "Bytownite HS106.3B", "Ilmenite HS231.3B", "Olivine KI3188 <60um"]
    )
    truth = simplex(30, 30, 4, dtype=torch.float64)
    truth[1:, :, 2] = 0
    truth /= truth.sum(-1, keepdim=True)
    clean = hapke.intimate(
        truth, hapke.albedo(library.spectra[rows], hapke.LABORATORY), hapke.LABORATORY
    )
    found = hapke.minerals(clean + 3e-3 * torch.randn_like(clean), library.spectra)
    assert list(found.rows) == rows and rmse(found.fractions[..., rows], truth) < 0.01


def test_a_group_is_known_better_than_its_like_members():
    library = hf.library.usgs1995()
    chosen = library.select(
        library.rows(["Olivine KI3188 <60um", "Olivine KI3189 <60um", "Augite WS588"])
    )
    albedos = hapke.albedo(chosen.spectra, hapke.LABORATORY)
    clean = hapke.intimate([0.3, 0.3, 0.4], albedos, hapke.LABORATORY)
    noisy = clean + 3e-3 * np.random.default_rng(0).normal(size=(2000, 224))
    each = hapke.minerals(noisy, chosen.spectra)
    both = hapke.minerals(noisy, chosen.spectra, groups=chosen.groups, density=[3, 4, 2])
    assert (
        both.names == ("olivine", "augite") and both.errors[:, 0].mean() < each.errors[:, 0].mean()
    )
    np.testing.assert_allclose(both.fractions.mean(0), [2.1 / 2.9, 0.8 / 2.9], atol=2e-3)
    np.testing.assert_allclose(both.errors.mean(0), both.fractions.std(0), rtol=0.3)


@pytest.mark.parametrize("most", [None, 2])
def test_pixels_without_an_answer(most):
    spectra, values = 0.1 + 0.5 * torch.rand(3, 20), 0.1 + 0.5 * torch.rand(3, 20)
    values[1, 4] = torch.nan
    found = hapke.minerals(values, spectra, mask=[True, True, False], most=most)
    assert (
        found.fractions.isnan().all(1).tolist()
        == found.misfit.isnan().tolist()
        == [False, True, True]
    )
    assert hapke.minerals(values[:0], spectra, most=most).fractions.shape == (0, 3)
    assert hapke.minerals(values[1:2], spectra, most=most).fractions.isnan().all()
    assert hapke.minerals(values[0], spectra[:1], most=most).fractions.tolist() == [1]


def test_calibration_on_pairs_predicts_mixtures_of_three():
    factors = torch.tensor([1, 12, 0.2], dtype=torch.float64)
    pairs = torch.tensor(
        [[0.5, 0.5, 0], [0.2, 0.8, 0], [0, 0.3, 0.7], [0, 0.9, 0.1], [torch.nan] * 3]
    ).double()
    found = hapke.calibrate(hapke.cross_section_fractions(pairs, factors), pairs)
    torch.testing.assert_close(found, factors / factors.prod() ** (1 / 3))
    triples = simplex(9, 3, dtype=torch.float64)
    torch.testing.assert_close(
        hapke.mass_fractions(hapke.cross_section_fractions(triples, factors), found), triples
    )
    with pytest.raises(ValueError, match="links material 2"):
        hapke.calibrate(pairs[:2], pairs[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spectra": np.full((3, 9), 0.3)}, "has 9 bands but the cube has 8"),
        ({"spectra": np.full((3, 8), 30.0)}, "scale of 0 to 1"),
        ({"density": [1, 2]}, "one value per material"),
        ({"photometry": hf.Photometry(b=np.zeros((4, 5)))}, "one value per material"),
        ({"photometry": hf.Photometry(b=[0.1, 0.2, 2])}, "out of range"),
        ({"groups": ["a"]}, "groups has 1 labels"),
        ({"most": 0}, "most must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        hapke.minerals(np.full((4, 5, 8), 0.3), **{"spectra": 0.5 * np.eye(3, 8)} | options)


def test_the_jobs_give_the_same_on_the_gpu(gpu):
    spectra = 0.1 + 0.5 * torch.rand(14, 30, dtype=torch.float64)
    albedos = hapke.albedo(spectra[:3], hapke.LABORATORY, BASALT)
    geometry = hf.Geometry(*(70 * torch.rand(3, 4, 6, 6, dtype=torch.float64)))
    views = hapke.intimate(
        simplex(6, 6, 3, dtype=torch.float64).expand(4, -1, -1, -1), albedos, geometry, BASALT
    )
    views += 1e-3 * torch.randn_like(views)

    def results(values):
        first = hf.Geometry(*(each[0] for each in geometry.values()))
        found = hapke.minerals(
            values[0], spectra, first, BASALT, density=np.arange(1, 15), groups=[*"ab"] * 7
        )
        fit = hapke.fit_photometry(
            values[..., :3], geometry, BASALT, free=["b"], by_band=True, regions=np.eye(6) + 1
        )
        flat = hapke.corrected(values[0], first, BASALT)
        return [
            each.cpu()
            for each in (found.fractions, found.errors, fit.values["b"], fit.albedo, flat)
        ]

    torch.testing.assert_close(results(views.to(gpu)), results(views), rtol=1e-4, atol=1e-6)
