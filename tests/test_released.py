"""What users stored with a released version opens whole, and gives the same scenes."""

import shutil
import tomllib

import numpy as np
import pytest
import torch
import xarray

import hsiforge as hf
from helpers import RELEASED, contents
from hsiforge.archive import repair_archive

NAMES = ["learned", "bundles", "regolith"]
MENU = tomllib.loads((RELEASED / "menu/recipes.toml").read_text())


def expected(folder, name):
    with np.load(folder / "expected.npz") as arrays:
        return {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{name}/")}


def assert_same(scene, wanted, half=False):
    """To the rounding by which processors differ; angles near 0 and 180 degrees magnify it."""
    found = scene.fields()
    assert found.keys() == wanted.keys() - {"pixel_endmembers"}
    for name, values in wanted.items():
        own = scene.pixel_endmembers() if name == "pixel_endmembers" else found[name]
        rtol = 5e-4 if half and name == "cube" else 1e-5
        atol = 2e-3 if name in ("incidence", "emergence", "azimuth") else 1e-5
        torch.testing.assert_close(
            own,
            torch.as_tensor(values),
            rtol=rtol,
            atol=atol,
            msg=lambda text, n=name: f"{n}: {text}",
        )


def assert_archive_holds(archive, name, count):
    assert len(archive) == count and not archive.verify()
    for index in range(count):
        wanted = {field: values[index] for field, values in expected(RELEASED, name).items()}
        assert_same(archive[index], wanted, half=name == "regolith")


@pytest.fixture
def copy(name, tmp_path):
    return shutil.copytree(RELEASED / f"{name}.zarr", tmp_path / "copy.zarr")


@pytest.mark.parametrize("name", NAMES)
def test_recipes_and_their_generator_give_the_same_scenes(name):
    stored = hf.open_archive(RELEASED / f"{name}.zarr").recipe
    for recipe in hf.Recipe.load(RELEASED / f"{name}.toml"), stored:
        assert_same(recipe.scenes(range(3)), expected(RELEASED, name))


@pytest.mark.parametrize("name", NAMES)
def test_archives_open_and_verify_untouched(name, copy):
    assert_archive_holds(hf.open_archive(copy), name, 2)
    assert contents(copy) == contents(RELEASED / f"{name}.zarr")


@pytest.mark.parametrize("name", NAMES)
def test_archives_are_extended(name, copy):
    old = hf.open_archive(copy)
    assert_archive_holds(hf.write_archive(old.recipe, copy, 3, **vars(old.options)), name, 3)
    assert xarray.open_zarr(copy).finished.values.tolist() == [True] * 3


@pytest.mark.parametrize("name", NAMES)
def test_lost_scenes_are_made_again(name, copy):
    next(copy.glob("cube/c.*")).unlink()
    repair_archive(copy, hf.open_archive(copy).verify())
    assert_archive_holds(hf.open_archive(copy), name, 2)


@pytest.mark.parametrize("name", MENU)
def test_every_kind_of_the_menu_gives_the_same_scenes(name, monkeypatch):
    monkeypatch.chdir(RELEASED / "menu")
    recipe, wanted = hf.Recipe(MENU[name]), expected(RELEASED / "menu", name)
    assert recipe.scene(0).names == tuple(wanted.pop("names"))
    np.testing.assert_array_equal(recipe.wavelengths, wanted.pop("wavelengths"))
    assert_same(recipe.scenes(range(3)), wanted)


@pytest.mark.slow_emulated
@pytest.mark.parametrize("name", ["learned", "changed"])
def test_a_generator_of_format_2_gives_the_same_scenes(name, device):
    folder = RELEASED.parent / "0.4.0"
    scenes = hf.Recipe.load(folder / f"{name}.toml").scenes(range(3), device)
    assert_same(scenes.to("cpu"), expected(folder, name))
