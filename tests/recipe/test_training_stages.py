"""The stages for training networks each reach their defining statistic."""

import math

import numpy as np
import pytest
import rasterio
import torch
from scipy import ndimage, stats

import hsiforge as hf
from hsiforge.stages.sensor.named import named_bands
from menu import BUNDLES, FEW_BANDS, THREE

VARYING = [THREE, BUNDLES | {"scaling": 0.2}, {"generator": "samson"}]


def recipe(size=48, endmembers=THREE, **tables):
    if "generator" in endmembers:
        tables["sensor"] = {"snr": "inf"} | tables.get("sensor", {})
    return hf.Recipe(
        {"size": size, "endmembers": endmembers, "abundances": {"kind": "dirichlet"}, **tables}
    )


def assert_exact(cube, abundances, pixel_endmembers):
    wanted = (abundances[..., None].double() * pixel_endmembers).sum(-2)
    assert (cube - wanted).abs().max() < 1e-5


def decibels(signal, error):
    return float(10 * (signal.double().square().mean() / error.double().square().mean()).log10())


def test_the_clean_cube_and_the_labels():
    noisy = {"blur": 1.0, "snr": 20, "stripes": 0.1, "impulses": 0.1}
    scene = recipe(sensor=noisy).scene(0, fields=["clean", "labels"])
    assert scene.clean.equal(recipe(sensor={"blur": 1.0}).scene(0).cube)
    assert np.array_equal(scene.labels, scene.abundances.numpy().argmax(-1))
    shadowed = hf.Recipe.load("regolith", size=32, geometry={"sun_zenith": 80}).scene(
        0, fields=["labels"]
    )
    assert (shadowed.labels < 0).equal(~shadowed.mask) and not shadowed.mask.all()
    with pytest.raises(ValueError, match=r"a field must be one of 'cube'.*'clean'"):
        recipe().scene(0, fields=["clear"])


@pytest.mark.parametrize("mixing", ["linear", "bilinear"])
@pytest.mark.parametrize("endmembers", VARYING)
def test_shading_is_lamberts_law_with_a_share_of_sky(endmembers, mixing):
    given = {"endmembers": endmembers, "mixing": {"kind": mixing}}
    crater = {"kind": "crater", "depth": 0.4, "sun_zenith": 65, "sun_azimuth": 90}
    scene = recipe(**given, geometry=crater, shading={"diffuse": 0.2}).scene(0)
    heights = hf.terrain.bowl(48, 0.8, 0.4).double().numpy()
    down, right = np.gradient(heights)
    cos_slope, sun = 1 / np.sqrt(1 + down**2 + right**2), math.radians(65)
    facing = (math.cos(sun) - right * math.sin(sun)) * cos_slope
    # The Sun is to the right, so a pixel is in shadow if any there is above its ray.
    levels = heights - np.arange(48) / math.tan(sun)
    shadow = (np.maximum.accumulate(levels[:, ::-1], 1)[:, ::-1] > levels) | (facing <= 0)
    assert np.array_equal(scene.shadow, shadow) and 0.1 < shadow.mean() < 0.5 and scene.mask.all()
    wanted = 0.8 * facing * ~shadow / math.cos(sun) + 0.2 * (1 + cos_slope) / 2
    np.testing.assert_allclose(scene.shading, wanted, atol=1e-5)
    torch.testing.assert_close(scene.cube, recipe(**given).scene(0).cube * scene.shading[..., None])
    if mixing == "linear":
        assert_exact(scene.cube, scene.abundances, scene.pixel_endmembers())


@pytest.mark.parametrize("radiance_factor", [False, True])
@pytest.mark.parametrize("kind", ["intimate", "areal"])
def test_under_hapkes_model_the_sky_lights_the_shadows(kind, radiance_factor):
    tables = {"mixing": {"kind": kind, "b": 0.2, "radiance_factor": radiance_factor}}
    tables["geometry"] = {"kind": "fractal", "sun_zenith": 75}
    sunny, scene = (
        recipe(**tables, **more).scene(0) for more in ({}, {"shading": {"diffuse": 0.25}})
    )
    assert scene.mask.all() and scene.shadow.equal(~sunny.mask) and scene.shadow.any()
    cos_i, cos_e = (
        each.double().deg2rad().cos()[..., None] for each in (scene.incidence, scene.emergence)
    )
    shares, albedos, cos_sun = (
        scene.abundances.double(),
        scene.albedos.double(),
        math.cos(math.radians(75)),
    )

    def of_the_sky(albedo, cosine):  # Hapke's hemispherical-directional reflectance
        return (1 - (gamma := (1 - albedo).sqrt())) / (1 + 2 * gamma * cosine)

    sky = of_the_sky(shares @ albedos, cos_e)
    if kind == "areal":
        sky = (shares[..., None] * of_the_sky(albedos, cos_e[..., None])).sum(-2)
        assert_exact(scene.cube, scene.abundances, scene.pixel_endmembers())
    direct, sky = 0.75 * sunny.cube, 0.25 * sky * (1 + cos_e) / 2  # seen from above, e is the slope
    wanted = direct + sky * cos_sun if radiance_factor else direct * cos_i / cos_sun + sky
    torch.testing.assert_close(scene.cube.double(), wanted, rtol=1e-4, atol=1e-5)
    dark = recipe(**tables, shading={"diffuse": 0}).scene(0)
    assert dark.mask.equal(sunny.mask) and not dark.cube[~dark.mask].any()


@pytest.mark.parametrize("factor", [2, 3, 4])
@pytest.mark.parametrize("endmembers", VARYING)
def test_a_coarse_pixel_is_the_gaussian_mean_around_its_middle(endmembers, factor):
    made = recipe(endmembers=endmembers, downsample={"factor": factor}, sensor={"snr": 20})
    scene = made.scene(0, fields=["clean", "coarse_pixel_endmembers"])
    middles, places = np.arange(0, 48, factor) + (factor - 1) / 2, np.arange(-20, 68)
    weights = 0.5 ** ((2 * (places - middles[:, None]) / factor) ** 2)  # half at half the width
    weights /= weights.sum(1, keepdims=True)
    for fine, coarse in (
        (scene.clean, scene.coarse_cube),
        (scene.abundances, scene.coarse_abundances),
    ):
        padded = np.pad(fine, ((20, 20), (20, 20), (0, 0)), "edge")
        wanted = np.einsum("iy,jx,yxb->ijb", weights, weights, padded, optimize=True)
        np.testing.assert_allclose(coarse, wanted, atol=1e-4)
    assert_exact(scene.coarse_cube, scene.coarse_abundances, scene.coarse_pixel_endmembers)
    assert_exact(scene.clean, scene.abundances, scene.pixel_endmembers())


def test_each_half_of_a_pair_has_its_own_noise():
    pair = {"view": {"bands": "sentinel-2"}, "downsample": {"factor": 2}}
    clean = recipe(128, **pair).scene(0)
    centres, widths = named_bands("sentinel-2")
    for name in "cube", "endmembers":
        wanted = hf.sensor.resample(clean.arrays()[name], clean.wavelengths, centres, widths)
        torch.testing.assert_close(clean.extra[f"view_{name}"], wanted)
    assert np.array_equal(clean.view_wavelengths, centres)
    noisy = recipe(
        128, **{name: table | {"snr": 25} for name, table in pair.items()}, sensor={"snr": 25}
    ).scene(0)
    errors = [noisy.arrays()[n] - clean.arrays()[n] for n in ("cube", "view_cube", "coarse_cube")]
    for prefix, error in zip(("", "view_", "coarse_"), errors, strict=True):
        assert decibels(clean.arrays()[f"{prefix}cube"], error) == pytest.approx(25, abs=0.05)
        assert error.std() == pytest.approx(
            noisy.arrays()[f"{prefix}noise_sigma"][0].item(), rel=0.01
        )
    firsts = torch.stack([error.flatten(0, 1)[:4096, :13].flatten() for error in errors])
    assert firsts.corrcoef().triu(1).abs().max() < 0.02


@pytest.mark.parametrize(
    ("name", "count", "first", "last"),
    [
        ("Sentinel-2", 13, 442.7, 2202.4),
        ("landsat-8", 7, 440, 2200),
        ("landsat-5", 6, 485, 2215),
        ("aviris", 224, 383.15, 2508.2),
        ("enmap", 224, 418.24, 2445.53),
        ("emit", 285, 381.01, 2492.92),
        ("m3", 85, 460.99, 2976.2),
        ("crism", 72, 410.12, 3923.47),
    ],
)
def test_a_named_sensor_gives_those_of_its_bands_that_the_spectra_cover(name, count, first, last):
    centres, widths = named_bands(name)
    assert (len(centres), len(widths), centres[0], centres[-1]) == (count, count, first, last)
    for endmembers, (low, high) in (THREE, (410, 2440)), ({"generator": "samson"}, (410, 880)):
        named = recipe(4, endmembers, sensor={"bands": name}).scene(0)
        kept = np.isin(centres, named.wavelengths)
        assert (
            kept[(centres > low) & (centres < high)].all() and not kept[centres > high + 150].any()
        )
        assert named == recipe(
            4, endmembers, sensor={"bands": centres[kept], "widths": widths[kept]}
        ).scene(0)


def test_enmaps_bands_are_those_of_a_real_tile(data):
    with rasterio.open(data / "geotiff/enmap_potsdam_tile_128_128.tif") as tile:
        stated = [
            [float(tile.tags(band)[key]) for band in tile.indexes] for key in ("wavelength", "fwhm")
        ]
    np.testing.assert_allclose(named_bands("enmap"), stated, atol=0.006)


def test_impulses_are_independent_and_spare_dead_bands():
    clean, scene = (
        recipe(64, sensor={"dead_bands": [3], **more}).scene(0) for more in ({}, {"impulses": 0.04})
    )
    hit = scene.impulses
    assert scene.cube[~hit].equal(clean.cube[~hit]) and not hit[..., 3].any()
    assert set(scene.cube[hit].tolist()) == {0, 1} and scene.cube[hit].mean() == pytest.approx(
        0.5, abs=0.01
    )
    counts = hit.sum(-1).double()
    assert (counts.mean(), counts.var()) == pytest.approx((204 * 0.04, 204 * 0.04 * 0.96), rel=0.05)


@pytest.mark.parametrize("more", [{}, {"photon_fraction": 0.5}, {"noise": "per-band"}])
@pytest.mark.parametrize("correlation", [0.8, -0.3])
def test_noise_has_its_correlation_between_bands(correlation, more):
    sensor = FEW_BANDS | {"snr": 25, "band_correlation": correlation, **more}
    scene = recipe(160, {"generator": "samson"}, sensor=sensor).scene(0, fields=["clean"])
    noise = (scene.cube - scene.clean).flatten(0, 1)
    assert decibels(scene.clean, noise) == pytest.approx(25, abs=0.08)
    torch.testing.assert_close(noise.std(0), scene.noise_sigma, rtol=0.03, atol=0)
    distances = (torch.arange(19) - torch.arange(19)[:, None]).abs()
    assert (noise.T.corrcoef() - correlation**distances).abs().max() < 0.03


@pytest.mark.parametrize("endmembers", [*VARYING, {"kind": "library", "count": 2}])
def test_targets_cover_their_fraction_of_their_pixels_and_are_in_the_truth(endmembers):
    targets = {"names": ["snow", "calcite"], "count": 20, "fraction": 0.25}
    plain, scene = (
        recipe(endmembers=endmembers, **more).scene(3) for more in ({}, {"targets": targets})
    )
    assert scene.names == (*plain.names, "snow", "calcite")
    assert scene.targets.flatten().bincount().tolist() == [48 * 48 - 20, 10, 10]
    spectra = (
        hf.library.usgs()
        .select(hf.library.usgs().rows(targets["names"]))
        .resampled(scene.wavelengths)
        .spectra
    )
    wanted, found = plain.cube.double(), scene.targets > 0
    wanted[found] = 0.75 * wanted[found] + 0.25 * torch.tensor(spectra)[scene.targets[found] - 1]
    torch.testing.assert_close(scene.cube, wanted.float())
    assert scene.abundances[..., -2:].sum(-1).equal(0.25 * found)
    torch.testing.assert_close(scene.abundances.sum(-1), torch.ones(48, 48))
    assert_exact(scene.cube, scene.abundances, scene.pixel_endmembers())


def test_targets_lie_anywhere_and_under_the_same_light():
    targets = {"names": ["snow"], "count": 5}
    places = recipe(6, targets=targets).arrays(range(3000), fields=["targets"])["targets"].sum(0)
    assert places.min() > 0.75 * places.float().mean()
    tables = {
        "geometry": {"kind": "fractal", "sun_zenith": 80},
        "targets": targets | {"count": 200},
    }
    for more in (
        {"shading": {}},
        {"mixing": {"kind": "areal"}},
        {"mixing": {"kind": "areal"}, "shading": {}},
    ):
        scene = recipe(**tables, **more, sensor={"blur": 1.5}).scene(0)
        assert_exact(scene.cube, scene.abundances, scene.pixel_endmembers())
    scene = recipe(**tables, shading={}).scene(0)
    torch.testing.assert_close(
        scene.pixel_endmembers()[..., 3, :], scene.endmembers[3] * scene.shading[..., None]
    )


@pytest.mark.parametrize("wanted", [[0.1, 0.65, 0.25], [3, 0, 1]])
@pytest.mark.parametrize(
    "abundances",
    [
        {"kind": "automaton"},
        {"start": "noise", "iterations": 5},
        {"kind": "dirichlet", "alpha": 0.3},
        {"kind": "field", "length": 2},
        {"kind": "field", "length": 2, "contrast": 200},
        {"kind": "field", "contrast": 0},
    ],
)
def test_materials_have_their_proportions(abundances, wanted):
    made = recipe(32, abundances=abundances | {"proportions": wanted})
    maps = made.arrays(range(400), fields=["abundances"])["abundances"]
    np.testing.assert_allclose(maps.mean((0, 1, 2)), np.divide(wanted, sum(wanted)), atol=0.012)
    assert wanted[1] or not maps[..., 1].any()


@pytest.mark.parametrize(("count", "least"), [(4, 8), (9, 9)])
def test_drawn_spectra_keep_their_least_angle(count, least):
    def smallest(**more):
        made = recipe(1, {"kind": "library", "count": count, **more})
        drawn = made.arrays(range(2000), fields=["endmembers", "library_rows"])
        units = torch.nn.functional.normalize(drawn["endmembers"].double(), dim=-1)
        return (units @ units.mT).triu(1).amax((1, 2)).acos().rad2deg().min(), drawn["library_rows"]

    (angle, rows), (free, usual) = smallest(min_angle=least), smallest()
    assert free < 3 and least <= angle < least + 0.5 and len(rows.unique(dim=0)) > 1000
    assert smallest(min_angle=0)[1].equal(usual)
    with pytest.raises(ValueError, match="lower min_angle or count"):
        smallest(min_angle=60)


@pytest.mark.parametrize("kind", ["scaling", "smooth"])
@pytest.mark.parametrize("endmembers", VARYING)
def test_variability_has_its_stated_size(endmembers, kind):
    given = {"size": 64, "endmembers": endmembers, "sensor": FEW_BANDS}
    plain = recipe(**given).scenes(range(8)).pixel_endmembers()
    scene = recipe(**given, variability={"kind": kind, "db": 18, "length": 1}).scenes(range(8))
    varied = scene.pixel_endmembers()
    assert decibels(plain, varied - plain) == pytest.approx(18, abs=0.15)
    assert_exact(scene.cube, scene.abundances, varied)
    ratios = (varied / plain)[0, :, :, 0]
    assert ratios.min() > 0 and ndimage.correlate1d(ratios, [1, -2, 1], -1)[..., 1:-1].std() < 0.05
    assert (ratios.std(-1).mean() > 0.01) == (kind == "smooth")


def test_a_subset_of_a_generator_is_the_generator_where_the_others_are_absent():
    scene = recipe(96, {"generator": "jasper", "materials": ["Road", 0]}).scene(0)
    maps = torch.zeros(96, 96, 4)
    maps[..., [3, 0]] = scene.abundances
    whole = hf.gan.load("jasper").render(maps)
    assert scene.names == ("road", "tree") and scene.endmembers.equal(whole.endmembers[[3, 0]])
    torch.testing.assert_close(scene.scale, whole.scale[..., [3, 0]])
    mine, theirs = (
        scene.pixel_endmembers()[::4, ::4, 0, 50],
        whole.pixel_endmembers()[::4, ::4, 3, 50],
    )
    assert stats.ks_2samp(mine.flatten(), theirs.flatten()).pvalue > 1e-3


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"shading": {}}, "shading needs terrain"),
        ({"geometry": {"kind": "fractal"}}, r"or with a \[shading\] table"),
        ({"downsample": {"factor": 5}}, "5 does not divide the size 48"),
        ({"view": {}}, "view.bands is missing"),
        ({"view": {"bands": "spot"}}, "bands must be one of 'sentinel-2'"),
        ({"sensor": {"bands": "emit", "widths": 5}}, "widths needs bands, as numbers"),
        ({"sensor": {"band_correlation": 0.5}}, "needs an snr"),
        ({"targets": {"names": ["snow"], "count": 9999}}, "a scene has 2304 pixels"),
        ({"targets": {"names": ["gypsum"]}}, "gypsum has no value at 400 nm"),
        ({"abundances": {"proportions": [1, 1]}}, "has 2 values but there are 3"),
        ({"abundances": {"proportions": [0, 0, 0]}}, "must not all be 0"),
        ({"variability": {"db": 2}}, "variability.db is 2"),
        ({"endmembers": {"generator": "jasper", "materials": ["tree", 0]}}, "must all differ"),
    ],
)
def test_what_cannot_be_made_is_refused_at_once(tables, message):
    with pytest.raises(ValueError, match=message):
        recipe(**tables)
