"""An archive's own recipe, and damage to what describes its scenes."""

import os
import shutil

import pytest
import xarray

import hsiforge as hf
from helpers import RELEASED, contents, samson
from hsiforge.archive import repair_archive
from hsiforge.recipe import settings

OPTIONS = [{}, {"dtype": "float16", "compress": True, "fields": ["labels", "pixel_endmembers"]}]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def empty_all(path, pattern):
    for file in path.glob(pattern):
        file.write_bytes(b"")


MENDED_ALONE = {
    "an array lost": lambda path: shutil.rmtree(path / "scale"),
    "the wavelengths lost": lambda path: (path / "wavelength/c/0").unlink(),
    "the names cut": lambda path: empty_all(path, "material/c/0"),
    "a description cut": lambda path: (path / "cube/zarr.json").write_text("{"),
    "a description wrong": lambda path: edit(path / "cube/zarr.json", "156", "99999999999"),
    "a description short": lambda path: edit(path / "mask/zarr.json", "    9,", "    2,"),
    "the root's copy wrong": lambda path: edit(path / "zarr.json", "156", "157"),
    "the settings wrong": lambda path: edit(path / "zarr.json", '"seed": 0', '"seed": 1'),
    "the root empty": lambda path: empty_all(path, "zarr.json"),
    "the root lost": lambda path: (path / "zarr.json").unlink(),
}
NEED_THE_RECIPE = {
    "the sources lost": lambda path: (path / "sources/npz/c/0").unlink(),
    "all metadata empty": lambda path: empty_all(path, "**/zarr.json"),
}


@pytest.mark.slow
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("damage", MENDED_ALONE | NEED_THE_RECIPE)
def test_damage_raises_and_is_mended_to_the_byte(path, damage, options):
    hf.write_archive(samson(), path, 9, **options)
    whole = contents(path)
    (MENDED_ALONE | NEED_THE_RECIPE)[damage](path)
    with pytest.raises(ValueError, match="damaged"):
        hf.open_archive(path).verify()
    broken = contents(path)
    with pytest.raises(FileExistsError, match="this recipe"):
        hf.write_archive(samson(seed=1), path, 9)
    assert contents(path) == broken
    if damage in NEED_THE_RECIPE:
        with pytest.raises(ValueError, match="give the one that made it"):
            repair_archive(path)
        hf.write_archive(samson(), path, 9)
    else:
        repair_archive(path)
    assert contents(path) == whole


@pytest.mark.parametrize("name", ["learned", "bundles", "regolith"])
def test_a_released_archive_is_mended_from_its_recipe(tmp_path, name):
    path = shutil.copytree(RELEASED / f"{name}.zarr", tmp_path / "copy.zarr")
    empty_all(path, "**/zarr.json")
    repair_archive(path, recipe=hf.Recipe.load(RELEASED / f"{name}.toml"))
    assert xarray.open_zarr(path).equals(xarray.open_zarr(RELEASED / f"{name}.zarr"))


def test_metadata_and_sources_are_synced(path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    for count in 1, 6:
        hf.write_archive(samson(), path, count)
        vital = [path, *path.glob("**/zarr.json"), *path.glob("**/c/0")]
        assert {each.stat().st_ino for each in vital} <= synced


def test_a_recipe_is_the_same_after_its_folder_has_moved(path, tmp_path):
    (folder := tmp_path / "here").mkdir()
    for name in "learned.toml", "generator.safetensors":
        shutil.copy(RELEASED / name, folder)
    hf.write_archive(hf.Recipe.load(folder / "learned.toml"), path, 2)
    moved = folder.rename(tmp_path / "there")
    recipe = hf.Recipe.load(moved / "learned.toml")
    assert hf.write_archive(recipe, path, 3)[2] == recipe.scene(2)
    shutil.copytree(RELEASED / "learned.zarr", tmp_path / "released")
    assert len(hf.write_archive(recipe, tmp_path / "released", 3)) == 3
    hf.gan.load("samson").save(moved / "generator.safetensors")
    with pytest.raises(FileExistsError, match="another recipe"):
        hf.write_archive(hf.Recipe.load(moved / "learned.toml"), path, 4)


def test_an_archive_serves_as_a_recipe_after_its_preset_has_changed(path, monkeypatch):
    recipe = samson()
    hf.write_archive(recipe, path, 2, dtype="float16")
    monkeypatch.setitem(settings._PRESETS, "samson", settings._PRESETS["urban"])
    with pytest.raises(FileExistsError, match="another recipe"):
        hf.write_archive(samson(), path, 9)
    longer = hf.write_archive(hf.Recipe.load(path), path, 9)
    assert longer[8].cube.equal(recipe.scene(8).cube.half().float())


def test_an_archives_recipe_takes_overrides_and_reads_again_only_what_they_change(tmp_path):
    learned = hf.Recipe.load(RELEASED / "learned.zarr", seed=9, size=5, sensor={"snr": 10})
    wanted = hf.Recipe.load(RELEASED / "learned.toml", seed=9, size=5, sensor={"snr": 10})
    assert learned.scene(0) == wanted.scene(0)
    for changes in {"sensor": {"bands": [600, 700]}}, {"endmembers": {"names": ["pine"] * 3}}:
        archive, recipe = (
            hf.Recipe.load(RELEASED / f"regolith.{s}", **changes) for s in ("zarr", "toml")
        )
        assert archive.scene(0) == recipe.scene(0)


def test_wrong_names_of_drawn_spectra_are_found_and_mended(path):
    recipe = samson(endmembers={"kind": "library", "count": 2, "names": ["pine", "spruce"]})
    hf.write_archive(recipe, path, 1)
    (path / "zarr.json").write_text(
        (path / "zarr.json").read_text().replace('"library": [', '"library": ["snow",')
    )
    with pytest.raises(ValueError, match="damaged"):
        hf.open_archive(path).verify()
    repair_archive(path)
    assert hf.open_archive(path)[0] == recipe.scene(0)
