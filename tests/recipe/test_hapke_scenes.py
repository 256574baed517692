"""Grains' density and size, variability, and the newer photometry, in recipes."""

import numpy as np
import pytest
import torch

import hsiforge as hf
from hsiforge import hapke

BASALT = hf.Photometry(b=0.42, c=0.32, h=0.14, b0=0.16, roughness=25)
MEMBERS = {
    "feldspar": ["plagioclase", "labradorite"],
    "pyroxene": ["augite", "diopside"],
    "olivine": ["olivine"],
}
VARIED = {
    "scaling": {"endmembers": {"scaling": 0.2}},
    "smooth": {"variability": {"kind": "smooth"}},
    "bundles": {"endmembers": {"kind": "bundles", "members": MEMBERS, "scaling": 0.1}},
}


def basalt(**changes):
    return hf.Recipe.load("basalt", size=(12, 9), **changes)


def geometry_of(scene):
    return hf.Geometry(scene.incidence, scene.emergence, scene.azimuth)


def assert_lit_equal(scene, found, wanted):
    torch.testing.assert_close(found[scene.mask], wanted[scene.mask], rtol=1e-4, atol=1e-5)


def test_ranged_grains_give_each_scene_its_mass_fractions_and_spectra():
    sizes = [80, {"min": 20, "max": 200}, 120]
    mixing = {
        "grain_size": sizes,
        "density": [{"min": 2, "max": 3}, 3.4, 3.3],
        "laboratory": {"grain_size": 65},
    }
    scenes, measured = basalt(mixing=mixing).scenes(range(3)), basalt().scene(0).albedos
    for scene in map(scenes.pick, range(3)):
        density = [scene.drawn["mixing.density.0"].item(), 3.4, 3.3]
        size = [80, scene.drawn["mixing.grain_size.1"].item(), 120]
        torch.testing.assert_close(
            scene.mass_fractions, hapke.mass_fractions(scene.abundances, density, size)
        )
        torch.testing.assert_close(scene.albedos, hapke.resized(measured, 65, size))
        torch.testing.assert_close(
            scene.endmembers, hapke.reflectance(scene.albedos, hapke.LABORATORY, BASALT)
        )
        assert_lit_equal(
            scene,
            scene.cube,
            hapke.intimate(scene.abundances, scene.albedos, geometry_of(scene), BASALT),
        )


def test_mass_fractions_are_stored_and_exported(tmp_path):
    recipe = basalt(targets={"names": ["snow"], "count": 2})
    scene, archive = recipe.scene(1), hf.write_archive(recipe, tmp_path / "a.zarr", 2)
    assert archive[1] == scene and not scene.mass_fractions[..., 3].any()
    hf.write_scene(scene, tmp_path / "a.tif")
    assert torch.equal(hf.read_scene(tmp_path / "a.tif").mass_fractions, scene.mass_fractions)
    assert "mass_fractions" not in hf.Recipe.load("regolith", size=8).scene(0).arrays()


@pytest.mark.parametrize("kind", ["intimate", "areal"])
@pytest.mark.parametrize("name", VARIED)
def test_varied_spectra_are_mixed_as_albedos(name, kind, monkeypatch):
    monkeypatch.setattr("hsiforge.stages.mixing.grains._CPU_VALUES", 20_000)
    scene = basalt(**VARIED[name], mixing=basalt().settings["mixing"] | {"kind": kind}).scene(2)
    linear = basalt(**VARIED[name], mixing={"kind": "linear"}, shading={}).scene(2)
    laboratory = linear.pixel_endmembers() / linear.shading[..., None, None]
    albedos, geometry = (
        hapke.albedo(laboratory, hapke.LABORATORY, BASALT),
        geometry_of(scene),
    )
    assert albedos.std((0, 1)).mean() > 1e-3
    each = hapke.reflectance(
        albedos, hf.Geometry(*(a[..., None] for a in geometry.values())), BASALT
    )
    assert_lit_equal(scene, scene.pixel_endmembers(), each)
    mixed = hapke.reflectance(hf.mix(scene.abundances, albedos), geometry, BASALT)
    assert_lit_equal(
        scene, scene.cube, mixed if kind == "intimate" else hf.mix(scene.abundances, each)
    )


def test_the_sky_lights_varied_grains_too():
    scene = basalt(**VARIED["bundles"], mixing={"kind": "areal"}, shading={"diffuse": 0.5}).scene(0)
    torch.testing.assert_close(scene.cube, hf.mix(scene.abundances, scene.pixel_endmembers()))


def test_published_lunar_parameters():
    given = {"b": 0.23, "c": 1.1, "roughness": 23.657, "porosity": 1.3, "bc0": 0.4, "hc": 0.2}
    scene = basalt(mixing=given | {"phase_function": "double-hg-2012", "b0": 1.7, "h": 0.07}).scene(
        0
    )
    photometry = hf.Photometry.from_hapke_2012(**given, bs0=1.7, hs=0.07)
    assert_lit_equal(
        scene,
        scene.cube,
        hapke.intimate(scene.abundances, scene.albedos, geometry_of(scene), photometry),
    )


@pytest.mark.parametrize("kind", ["intimate", "areal"])
def test_a_table_by_wavelength_stays_in_the_archive(kind, tmp_path):
    (table := tmp_path / "moon.csv").write_text(
        "wavelength,b,c,bs0,hs,theta\n400,0.2,1.1,2,0.07,20\n2440,0.3,0.2,1,0.05,20"
    )
    unset = dict.fromkeys(["b", "c", "h", "b0", "roughness"])
    recipe = basalt(
        mixing=unset | {"kind": kind, "photometry": str(table), "phase_function": "double-hg-2012"}
    )
    scene = recipe.scene(0)
    photometry = hf.io.read_photometry(table, scene.wavelengths)
    np.testing.assert_allclose(photometry.b.values, np.linspace(0.2, 0.3, 205))
    torch.testing.assert_close(
        scene.albedos, hapke.albedo(scene.endmembers, hapke.LABORATORY, photometry)
    )
    assert_lit_equal(
        scene,
        scene.cube,
        getattr(hapke, kind)(scene.abundances, scene.albedos, geometry_of(scene), photometry),
    )
    for mixing, message in (
        (unset, "needs mixing.phase_function"),
        ({"phase_function": "double-hg-2012"}, "b comes from its table"),
    ):
        with pytest.raises(ValueError, match=message):
            basalt(mixing=mixing | {"photometry": str(table)})
    hf.write_archive(recipe, tmp_path / "a.zarr", 1)
    table.unlink()
    assert hf.open_archive(tmp_path / "a.zarr").recipe.scene(0) == scene


def test_igneous_minerals_are_drawn_only_when_asked_for():
    def pool(**endmembers):
        return hf.Recipe.load("basalt", endmembers={"names": None, "count": 3, **endmembers}).pool

    assert {"olivine", "pyroxene", "plagioclase"} <= {*pool(group="igneous")}
    assert not {*pool(group="igneous")} & {*pool()}


@pytest.mark.parametrize(
    ("mixing", "message"),
    [
        ({"c": 1.1}, "double-hg-2012"),
        ({"bc0": 0.2}, "bc0 does nothing without hc"),
        ({"density": [1, 2]}, "mixing.density has 2 values"),
        ({"grain_size": None, "laboratory": {"grain_size": 60}}, "needs grain_size"),
        ({"refractive_index": 1.7}, "acts only with laboratory.grain_size"),
        ({"b": 0.9, "c": 0, "roughness": 60, "laboratory": {"incidence": 85}}, "that of no albedo"),
    ],
)
def test_what_cannot_be_made_is_refused(mixing, message):
    with pytest.raises(ValueError, match=message):
        basalt(mixing=mixing).scene(0)


def test_b0_without_h_is_pointed_out(caplog):
    basalt(mixing={"h": 0})
    assert "mixing.b0 does nothing" in caplog.text


def test_the_newer_settings_give_the_same_on_the_gpu(gpu, tmp_path):
    (table := tmp_path / "a.csv").write_text("wavelength,b\n400,0.2\n2440,0.3")
    sizes = {"grain_size": {"min": 40, "max": 90}, "laboratory": {"grain_size": 65}}
    mixing = dict.fromkeys(["b", "c", "h", "b0"]) | sizes | {"photometry": str(table)}
    recipe = basalt(**VARIED["bundles"], mixing=mixing, shading={})
    found, wanted = (recipe.arrays(range(2), device) for device in (gpu, "cpu"))
    for name in "cube", "mass_fractions", "endmembers":
        torch.testing.assert_close(found[name].cpu(), wanted[name], rtol=1e-3, atol=1e-4)
