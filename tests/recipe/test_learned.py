"""A recipe uses what its generator has learned, unless it says otherwise."""

import json

import pytest
import torch

import hsiforge as hf
from helpers import RELEASED, samson
from hsiforge.archive.remaking import alike
from hsiforge.recipe.settings import overridden
from hsiforge.sensor.bands import responses

OLD = RELEASED / "generator.safetensors"


def kinds(recipe):
    return recipe.settings["abundances"]["kind"], recipe.settings["sensor"].get("snr")


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({}, ("learned", "learned")),
        ({"abundances": {"proportions": [1, 2, 1], "max_purity": 0.9}}, ("learned", "learned")),
        ({"abundances": {"iterations": 5}, "sensor": {"snr": 30}}, ("automaton", 30)),
        (
            {"abundances": {"kind": "automaton"}, "sensor": {"snr": float("inf")}},
            ("automaton", "inf"),
        ),
        ({"endmembers": {"generator": OLD}}, ("automaton", None)),
        ({"endmembers": {"kind": "library", "count": 3}}, ("automaton", None)),
    ],
)
def test_defaults_follow_the_generator_and_are_stored(changes, wanted):
    recipe = samson(**changes)
    assert kinds(recipe) == wanted
    assert hf.Recipe(json.loads(json.dumps(recipe.settings, allow_nan=False))).scene(
        1
    ) == recipe.scene(1)


def test_a_change_of_kind_drops_the_other_kinds_settings():
    for old, new in ({"feature_size": 2}, "automaton"), ({"iterations": 3}, "learned"):
        assert overridden({"abundances": old}, {"abundances": {"kind": new}}) == {
            "abundances": {"kind": new}
        }
        assert (
            "max_purity"
            in overridden({"abundances": {"max_purity": 1}}, {"abundances": {"kind": new}})[
                "abundances"
            ]
        )


def test_a_preset_is_the_generators_maps_and_noisy_render():
    generator, scene = hf.gan.load("samson"), samson(seed=4).scene(2)
    assert torch.equal(scene.abundances, generator.maps(20, 4, scene=2))
    assert scene == generator.render(scene.abundances, seed=4, snr="learned", scene=2)


def test_noise_is_not_truth():
    noisy, clean = (
        samson().scene(0, fields=["clean"]),
        samson(sensor={"snr": float("inf")}).scene(0),
    )
    assert torch.equal(noisy.clean, clean.cube) and clean.noise_sigma is None
    assert not torch.equal(noisy.cube, clean.cube) and torch.equal(
        noisy.cube, samson().scene(0).cube
    )
    torch.testing.assert_close(
        hf.mix(noisy.abundances, noisy.pixel_endmembers()), clean.cube, rtol=0, atol=1e-6
    )


@pytest.mark.parametrize(
    "sensor",
    [{"blur": 2.0}, {"band_correlation": 0.8}, {"dead_bands": [3]}, {"bands": "sentinel-2"}],
)
def test_learned_noise_has_its_stated_level_after_other_stages(sensor):
    scene = hf.Recipe.load("jasper", size=128, sensor=sensor).scene(0, fields=["clean"])
    noise = scene.cube - scene.clean * (1 if scene.gain is None else scene.gain)
    torch.testing.assert_close(
        noise.square().mean((0, 1)).sqrt(), scene.noise_sigma, rtol=0.05, atol=0
    )


def test_wider_bands_have_the_noise_of_a_resampled_scene():
    fine = hf.Recipe.load("jasper", size=128).scene(0, fields=["clean"])
    bands = {"bands": [550.0, 850.0, 1600.0], "widths": 90.0}
    coarse = hf.Recipe.load("jasper", size=128, sensor=bands).scene(0)
    weights = torch.from_numpy(responses(fine.wavelengths, bands["bands"], bands["widths"])).float()
    found = ((fine.cube - fine.clean) @ weights).square().mean((0, 1)).sqrt()
    torch.testing.assert_close(coarse.noise_sigma, found, rtol=0.1, atol=0)


def test_a_layout_serves_other_endmembers():
    library = {"kind": "library", "count": 3}
    scene = hf.Recipe(
        {"size": 20, "abundances": {"generator": "samson"}, "endmembers": library}
    ).scene(0)
    assert torch.equal(scene.abundances, samson().scene(0).abundances)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"endmembers": {"generator": OLD}, "abundances": {"feature_size": 2}},
            "no learned layout",
        ),
        ({"endmembers": {"generator": OLD}, "sensor": {"snr": "learned"}}, "no learned noise"),
        (
            {"endmembers": {"kind": "library", "count": 3}, "sensor": {"snr": "learned"}},
            "needs learned endmembers",
        ),
        (
            {"endmembers": {"kind": "library", "count": 3}, "abundances": {"kind": "learned"}},
            "need a generator",
        ),
        ({"abundances": {"generator": "jasper"}}, "4 materials but the endmembers 3"),
        ({"sensor": {"photon_fraction": 0.5}}, "need an snr in decibels"),
        ({"sensor": {"snr": "lerned"}}, "'learned' or 'inf'"),
    ],
)
def test_what_cannot_be_had_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        samson(**changes)


@pytest.mark.parametrize("name", ["jasper", "samson", "urban"])
def test_an_archive_from_another_instruction_set_passes_for_this_ones(name):
    recipe = hf.Recipe.load(name, size=128)
    with hf.runtime.use_backend("neon" if "neon" in hf.runtime.backends() else "baseline"):
        theirs = recipe.scene(0).cube
    ours = recipe.scene(0).cube
    assert alike({"cube": theirs}, {"cube": ours}, False)
    ours[0, :4] += 1e-3
    assert not alike({"cube": theirs}, {"cube": ours}, False)
