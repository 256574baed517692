"""Each item of the menu reaches its defining statistic."""

import math

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

import hsiforge as hf
from hsiforge import library, random_fields
from reference import hapke

THREE = {"kind": "library", "names": ["calcite", "Spruce", "siderite"]}
BUNDLES = {
    "kind": "bundles",
    "members": {"plant": ["spruce", "pine", "dry-grass"], "rock": ["calcite", "dolomite"]},
}
DIRICHLET = {"kind": "dirichlet"}


def recipe(size=64, endmembers=THREE, abundances=DIRICHLET, **tables):
    if "generator" in endmembers:
        tables["sensor"] = {"snr": "inf"} | tables.get("sensor", {})
    return hf.Recipe({"size": size, "endmembers": endmembers, "abundances": abundances, **tables})


def correlation(fields, lag):
    """Of fields [N, H, W] about zero."""
    return float((fields[:, lag:] * fields[:, :-lag]).mean() / fields.square().mean())


def decibels(clean, noisy, dim=None):
    return 10 * (clean.square().mean(dim) / (noisy - clean).square().mean(dim)).log10()


def test_dirichlet_marginals_are_beta():
    maps = recipe(150, abundances={**DIRICHLET, "alpha": [0.3, 1, 4]}).scene(0).abundances
    for share, alpha in zip(maps.flatten(0, 1).T, (0.3, 1, 4), strict=True):
        assert stats.kstest(share, stats.beta(alpha, 5.3 - alpha).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("settings", "at_half", "at_length"),
    [
        ({"covariance": "exponential"}, math.exp(-0.5), math.exp(-1)),
        ({"covariance": "gaussian"}, math.exp(-1 / 8), math.exp(-0.5)),
        ({"covariance": "spherical"}, 0.3125, 0),
        ({"smoothness": 0.5}, math.exp(-0.5), math.exp(-1)),
        ({}, (1 + 0.75**0.5) * math.exp(-(0.75**0.5)), (1 + 3**0.5) * math.exp(-(3**0.5))),
    ],
)
def test_fields_have_their_correlation_length(settings, at_half, at_length):
    made = recipe(
        128,
        abundances={"kind": "field", "length": 6, "contrast": 2, **settings},
        sensor={"bands": [500, 600]},
    )
    logs = made.scenes(range(24)).abundances.log()
    ratios = logs[..., 0] - logs[..., 2]
    assert ratios.std() == pytest.approx(2 * 2**0.5, rel=0.04)
    assert [correlation(ratios, lag) for lag in (3, 6)] == pytest.approx(
        [at_half, at_length], abs=0.03
    )


def test_limits_apply():
    maps = (
        recipe(abundances={**DIRICHLET, "max_purity": 0.7, "max_materials": 2}).scene(0).abundances
    )
    assert maps.max() == pytest.approx(0.7) and ((maps > 0).sum(-1) == 2).all()


def test_a_real_map_whole_cropped_or_evolved(data, jasper):
    path = data / "scenes/jasper/zhu/end4.mat"
    whole = hf.Recipe.load("jasper", abundances={"kind": "scene", "path": path}).scene(0)
    assert whole == hf.gan.load("jasper").render(jasper.abundances, snr="learned")
    evolved = hf.Recipe.load("jasper", abundances={"path": path, "iterations": 9}).scene(0)
    assert torch.equal(evolved.abundances, hf.abundance.automaton(jasper.abundances, 9))
    crops = hf.Recipe.load(
        "jasper", size=(90, 100), abundances={"kind": "scene", "path": path}
    ).scenes(range(60))
    tops = {
        next(top for top in range(11) if torch.equal(crop, jasper.abundances[top : top + 90]))
        for crop in crops.abundances
    }
    assert len(tops) == 11
    with pytest.raises(ValueError, match="size is 256×256 but the abundance map is only 100×100"):
        hf.Recipe.load("jasper", size=256, abundances={"kind": "scene", "path": path})
    with pytest.raises(ValueError, match="4 materials but the endmembers 3"):
        hf.Recipe.load("samson", abundances={"kind": "scene", "path": path})


def test_library_spectra_are_the_usgs_measurements(data):
    source = np.load(data / "libraries/splib07/rf77_splib07_1nm.npz")
    calcite = source["spectra"][source["rule"].tolist().index("calcite")]
    scene = recipe(2).scene(0)
    assert scene.names == ("calcite", "spruce", "siderite")
    np.testing.assert_allclose(
        scene.endmembers[0],
        np.interp(scene.wavelengths, 1000 * source["grid"], calcite),
        atol=0.015,
    )


def test_materials_drawn_per_scene_are_distinct_even_and_named():
    made = recipe(2, {"kind": "library", "count": 3, "group": "mineral"})
    rows = made.scenes(range(1000)).library_rows
    assert (rows.sort().values.diff() > 0).all() and stats.chisquare(
        rows.flatten().bincount()
    ).pvalue > 1e-3
    scene = made.scene(9)
    assert {library.usgs().groups[row] for row in library.usgs().rows(made.pool)} == {"mineral"}
    assert torch.equal(
        scene.endmembers, recipe(2, {"kind": "library", "names": scene.names}).scene(0).endmembers
    )


def test_a_users_own_spectra(tmp_path):
    spectra = np.random.default_rng(0).random((2, 7))
    np.savez(
        tmp_path / "mine.npz", spectra=spectra.T, wavelengths=np.arange(1, 8) / 4, names=["a", "b"]
    )
    scene = recipe(2, {"kind": "library", "path": tmp_path / "mine.npz"}).scene(0)
    np.testing.assert_allclose(scene.endmembers, spectra, rtol=1e-6)
    assert scene.names == ("a", "b") and scene.wavelengths[0] == 250


def test_bundles_draw_their_members_evenly():
    scene = recipe(80, BUNDLES).scene(0)
    members, counts = (
        scene.pixel_endmembers()[..., 0, :].flatten(0, 1).unique(dim=0, return_counts=True)
    )
    assert len(members) == 3 and stats.chisquare(counts).pvalue > 1e-3
    torch.testing.assert_close(members.mean(0), scene.endmembers[0])


def test_bundles_from_a_real_scene_are_its_pure_pixels(data, jasper):
    scene = recipe(8, {"kind": "bundles", "path": data / "scenes/jasper/palsson/Jasper.mat"}).scene(
        0
    )
    water = jasper.cube[jasper.abundances[..., 1] > 0.8]
    assert (scene.pixel_endmembers()[..., 1, None, :] == water).all(-1).any(-1).all()


def test_scaling_is_uniform_and_correlated():
    made = recipe(96, {**THREE, "scaling": 0.25, "scaling_length": 4}, sensor={"bands": [500, 600]})
    scale = made.scenes(range(24)).scale
    assert stats.kstest(scale[:, ::24, ::24].flatten(), stats.uniform(0.75, 0.5).cdf).pvalue > 1e-3
    assert correlation(scale[..., 1] - 1, 4) == pytest.approx(
        6 / math.pi * math.asin(0.4834 / 2), abs=0.03
    )


VARYING = [THREE, {**THREE, "scaling": 0.3}, {**BUNDLES, "scaling": 0.3}, {"generator": "samson"}]


@pytest.mark.parametrize("endmembers", VARYING)
def test_bilinear_and_polynomial_mixing(endmembers):
    bilinear = recipe(9, endmembers, mixing={"kind": "bilinear", "gamma": 0.7}).scene(0)
    parts = bilinear.abundances[..., None] * bilinear.pixel_endmembers()
    linear, pairs = parts.sum(2), torch.combinations(torch.arange(parts.shape[2]))
    torch.testing.assert_close(bilinear.cube, linear + 0.7 * parts[:, :, pairs].prod(3).sum(2))
    polynomial = recipe(9, endmembers, mixing={"kind": "polynomial", "b": -0.2}).scene(0)
    torch.testing.assert_close(polynomial.cube, linear - 0.2 * linear**2)


@pytest.mark.parametrize("endmembers", VARYING)
def test_blur_and_bands_keep_the_truth_exact(endmembers):
    tables = {"endmembers": endmembers, "abundances": {"iterations": 3}}
    bands = {"bands": {"first": 450, "last": 850, "count": 9}}
    sharp, soft = (
        recipe(40, **tables, sensor={**bands, **more}).scene(0) for more in ({}, {"blur": 3})
    )
    sigma = 3 / math.sqrt(8 * math.log(2))
    for name in "cube", "abundances":
        wanted = ndimage.gaussian_filter(getattr(sharp, name), (sigma, sigma, 0), mode="nearest")
        np.testing.assert_allclose(getattr(soft, name), wanted, atol=1e-5)
    assert (hf.mix(soft.abundances, soft.pixel_endmembers()) - soft.cube).abs().max() < 1e-5
    assert soft.endmembers.shape[1] == 9 and soft.wavelengths.tolist() == list(range(450, 851, 50))


def test_a_band_has_its_centre_and_width():
    wavelengths = np.random.default_rng(0).permutation(np.arange(400.0, 700))
    means = hf.sensor.resample([wavelengths, wavelengths**2], wavelengths, [500, 610.5], [20, 8])
    np.testing.assert_allclose(means[0], [500, 610.5])
    np.testing.assert_allclose(
        np.sqrt(8 * math.log(2) * (means[1] - means[0] ** 2)), [20, 8], rtol=1e-3
    )


def test_white_per_band_and_signal_dependent_noise():
    clean = recipe(128).scene(0).cube
    white = recipe(128, sensor={"snr": 25}).scene(0)
    assert decibels(clean, white.cube) == pytest.approx(25, abs=0.02)
    torch.testing.assert_close(
        (white.cube - clean).std((0, 1)), white.noise_sigma, rtol=0.03, atol=0
    )
    each = recipe(128, sensor={"snr": 25, "noise": "per-band"}).scene(0).cube
    assert (decibels(clean, each, (0, 1)) - 25).abs().max() < 0.25
    ramp = torch.linspace(10, 50, clean.shape[-1])
    assert (
        decibels(clean, recipe(128, sensor={"snr": ramp}).scene(0).cube, (0, 1)) - ramp
    ).abs().max() < 0.25

    shot = recipe(128, sensor={"snr": 25, "photon_fraction": 0.75}).scene(0)
    assert decibels(clean, shot.cube) == pytest.approx(25, abs=0.02)
    variance = (shot.cube - clean).square()
    line = stats.linregress(
        (clean / clean.mean()).flatten(), (variance / variance.mean()).flatten()
    )
    assert (line.slope, line.intercept) == pytest.approx((0.75, 0.25), abs=0.01)
    torch.testing.assert_close(variance.mean((0, 1)).sqrt(), shot.noise_sigma, rtol=0.03, atol=0)


def test_stripes_and_dead_bands():
    clean, striped = recipe().scene(0), recipe(sensor={"stripes": 0.05}).scene(0)
    torch.testing.assert_close(striped.cube, clean.cube * striped.gain)
    assert (striped.gain.mean(), striped.gain.std()) == pytest.approx((1, 0.05), abs=0.002)
    dead = (
        recipe(8, sensor={"dead_bands": 5, "snr": 20})
        .scenes(range(2))
        .cube.eq(0)
        .flatten(1, 2)
        .all(1)
    )
    assert dead.sum(1).tolist() == [5, 5] and not torch.equal(*dead)
    listed = recipe(8, sensor={"dead_bands": [0, 204]}).scene(0)
    assert listed.cube.eq(0).flatten(0, 1).all(0).nonzero().flatten().tolist() == [0, 204]


@pytest.mark.parametrize("geometry", ["regolith", "crater", "random", "constant", "crism", "moon"])
def test_a_hapke_scene_follows_from_its_stored_truth(request, geometry):
    tables = {"regolith": {}, "crater": {"kind": "crater", "sun_zenith": 70}}
    if geometry in ("crism", "moon"):
        data = request.getfixturevalue("data")
        tables["crism"] = {"kind": "angles", "path": data / "crism/frt00003e25_01_de156l_ddr1.lbl"}
        tables["moon"] = {"kind": "elevation", "path": data / "dem/moon_dem.tif", "sun_zenith": 84}
    made = hf.Recipe.load("regolith", size=96, geometry=tables.get(geometry, {"kind": geometry}))
    scene, mixing = made.scene(1), made.settings["mixing"]
    table = torch.tensor([*(mixing[name] for name in ("b", "c", "h", "b0")), [25] * 3]).double()
    shares, lit = scene.abundances.double(), scene.mask
    terms = hapke.terms(
        *(getattr(scene, name).double() for name in ("incidence", "emergence", "azimuth")),
        *(shares @ table.T).unbind(-1),
    )
    wanted = hapke.reflectance(shares @ scene.albedos.double(), *terms)
    torch.testing.assert_close(scene.cube[lit].double(), wanted[lit], rtol=1e-3, atol=1e-5)
    assert (scene.cube[~lit] == 0).all() and lit.float().mean() > 0.4
    assert lit.all() == (geometry in ("random", "constant", "crism"))
    laboratory = hapke.terms(*torch.tensor([30, 0, 0]).double(), *table)
    torch.testing.assert_close(
        hapke.reflectance(scene.albedos.double(), *laboratory).float(), scene.endmembers
    )


def test_the_hapke_baseline_mixes_linearly_and_takes_albedos():
    scene = recipe(
        16, mixing={"kind": "areal", "spectra": "albedo"}, geometry={"kind": "random"}
    ).scene(0)
    torch.testing.assert_close(hf.mix(scene.abundances, scene.pixel_endmembers()), scene.cube)
    assert torch.equal(scene.albedos, recipe(2).scene(0).endmembers)
    assert 78 < scene.incidence.max() <= 80 and scene.incidence.min() < 2


@pytest.mark.parametrize("size", [16, 128])
def test_regolith_mixed_stops_at_its_purity(size):
    purest = hf.Recipe.load("regolith-mixed", size=size).scenes(range(4)).abundances.amax((1, 2, 3))
    assert (purest <= 0.8).all() and (purest > 0.75).all()


@pytest.mark.parametrize("count", [1, 4, 5])
def test_a_large_field_is_filtered_in_strips_to_the_same_values(count, monkeypatch):
    given = torch.tensor([2, 9]), 5, 40, (45, 31), count, [(4.0, 1.5)]
    wanted = random_fields.gaussian_fields(*given)
    for limit in "_CACHED_VALUES", "_MOST_VALUES":
        monkeypatch.setattr(random_fields, limit, 500)
    assert random_fields.gaussian_fields(*given).equal(wanted)
