import pickle

import pytest
import torch

import hsiforge as hf
from hsiforge.recipe import preset_names


def written(folder, text):
    (folder / "recipe.toml").write_text(text, newline="")
    return folder / "recipe.toml"


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_rebuilt_by_its_settings_and_by_pickle(name):
    recipe = hf.Recipe.load(name, size=(20, 24), seed=3)
    scene = recipe.scene(5)
    assert scene.cube.shape == (20, 24, recipe.bands) and scene.cube.isfinite().all()
    assert (
        hf.Recipe(recipe.settings).scene(5) == pickle.loads(pickle.dumps(recipe)).scene(5) == scene
    )
    assert recipe.scene(6) != scene != hf.Recipe.load(name, size=(20, 24), seed=4).scene(5)


def test_paths_count_from_the_recipe_and_overrides_merge(tmp_path):
    hf.gan.load("samson").save(tmp_path / "mine.safetensors")
    path = written(
        tmp_path,
        '\ufeffsize = 8\r\n[endmembers]\r\ngenerator = "mine.safetensors"\r\n[sensor]\r\nsnr = 20\r\n',
    )
    recipe = hf.Recipe.load(path, endmembers={"truncation": 0.2}, sensor={"snr": None})
    assert recipe.scene(0) == hf.Recipe.load(
        "samson", size=8, endmembers={"truncation": 0.2}
    ).scene(0)
    assert hf.Recipe.load(tmp_path / "mine.safetensors").names == ("soil", "tree", "water")


def test_a_recipe_can_start_from_a_preset(tmp_path):
    settings = hf.Recipe.load(
        written(
            tmp_path, 'preset = "regolith"\n[geometry]\nkind = "constant"\n[mixing]\nroughness = 5'
        )
    ).settings
    assert settings["mixing"]["roughness"] == 5 and settings["mixing"]["b"] == [0.42, 0.44, 0.42]


def test_ranges_are_drawn_per_scene_recorded_and_used():
    changes = {
        "sensor": {"snr": {"min": 10, "max": 50}},
        "abundances": {"window": {"min": 3, "max": 7}, "iterations": {"min": 0, "max": 2}},
    }
    recipe = hf.Recipe.load("samson", size=4, **changes)
    drawn = recipe.scenes(range(300)).drawn
    assert set(drawn["abundances.window"].tolist()) == {3, 5, 7} and set(
        drawn["abundances.iterations"].tolist()
    ) == {0, 1, 2}
    assert 10 <= drawn["sensor.snr"].min() < 11 and 49 < drawn["sensor.snr"].max() <= 50
    assert drawn["sensor.snr"].unique().numel() > 150
    assert (
        torch.corrcoef(torch.stack([each.double() for each in drawn.values()])).triu(1).abs().max()
        < 0.2
    )

    scene = recipe.scene(17)
    values = {name.partition(".")[2]: value.item() for name, value in scene.drawn.items()}
    fixed = hf.Recipe.load("samson", size=4, sensor={"snr": values.pop("snr")}, abundances=values)
    assert fixed.scene(17) == scene.replace(drawn={})
    assert hf.Recipe(recipe.settings).scene(17) == scene


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[abundances]\niteratons = 5",
            "abundances: unknown key 'iteratons'; did you mean 'iterations'",
        ),
        ("[Sensor]\nsnr = 5", "unknown key 'Sensor'; did you mean 'sensor'"),
        ("[abundances]\nkind = 'perlin'", "abundances.kind must be one of 'automaton'"),
        ("[abundances]\nkind = 'scene'", "abundances.path is missing"),
        ("[abundances]\np_mix = 0.9", "must sum to at most 1"),
        ("[abundances]\np_mix = {min = 0.1, max = 0.9}", "must sum to at most 1"),
        ("[endmembers]\ntruncation = -1", "endmembers.truncation is -1: input should be greater"),
        ("[sensor]\nsnr = 'high'", "sensor.snr is 'high'"),
        ("[sensor]\nsnr = nan", "sensor.snr is nan"),
        ("[sensor]\nsnr = {min = 3}", "a range is"),
        ("[sensor]\nbands = [300]\nwidths = 5", "300 nm lies outside the spectra"),
        ("[sensor]\nbands = {first = 400, last = 900, cuont = 3}", "did you mean 'count'"),
        ("sensor = 3", "sensor is 3"),
        ("size = {min = 8, max = 9}", "size must be the same in every scene"),
        ("size = 0", "size must be from 1"),
        ("size = 30000", r"over the limit of 2\^36"),
        ("[mixing]\nkind = 'intimate'", "needs endmembers.kind 'library'"),
        ("[geometry]\nincidence = 40", "geometry acts only when"),
        (
            "[endmembers]\nkind = 'library'\nnames = ['calcit']",
            "no spectrum 'calcit'; it has calcite",
        ),
        ("[endmembers]\nkind = 'library'\nnames = ['gypsum']", "measured from 1410 to 2440 nm"),
        ("size = = 3", "is not a TOML recipe"),
    ],
)
def test_a_fault_gives_one_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"recipe.toml.*{message}") as caught:
        hf.Recipe.load(written(tmp_path, f"preset = 'jasper'\n{text}"))
    assert "\n" not in str(caught.value)


def test_names_match_in_any_letter_case(tmp_path):
    assert (
        hf.Recipe.load(written(tmp_path, "endmembers.generator = 'SAMSON'")).names
        == hf.Recipe.load("Samson").names
    )


def test_an_unknown_name_lists_the_presets():
    with pytest.raises(
        FileNotFoundError, match=r"jaspr is neither a file nor a preset \(basalt, crater, jasper"
    ):
        hf.Recipe.load("jaspr")
