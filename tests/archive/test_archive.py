import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray
import zarr

import hsiforge as hf
from helpers import RELEASED, contents, samson
from hsiforge.archive import layout, repair_archive
from hsiforge.core.pixel_endmembers import Held

DRAWING = {
    "endmembers": {"kind": "library", "count": 3},
    "mixing": {"b": [0.1, {"min": 0, "max": 0.4}, 0.2]},
    "sensor": {"snr": {"min": 20, "max": 40}, "stripes": 0.01},
}
DRAWING["endmembers"]["names"] = ["spruce", "pine", "siderite", "illite", "chlorite"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "changes"), [("jasper", {"sensor": {"snr": 30}}), ("urban", {}), ("regolith", DRAWING)]
)
def test_stored_scenes_equal_the_recipes_here_and_in_xarray(path, name, changes):
    recipe = hf.Recipe.load(name, size=(16, 12), **changes)
    archive, wanted = hf.write_archive(recipe, path, 9), recipe.scene(7)
    assert len(list(archive)) == 9 and archive[7] == archive[-2] == wanted
    assert torch.equal(archive[7].pixel_endmembers(), wanted.pixel_endmembers())
    stored = xarray.open_zarr(path)
    assert (
        stored.cube.dims == ("scene", "y", "x", "band")
        and stored.attrs["recipe"] == recipe.settings
    )
    assert tuple(stored.material.values) == recipe.names
    assert ("wavelength" in stored.coords) == (name != "urban")
    for field, values in (wanted.arrays() | wanted.drawn).items():
        np.testing.assert_array_equal(stored[field][7], values)


@pytest.mark.parametrize(
    ("limit", "value", "chunks", "shards"),
    [("_CHUNK_BYTES", 100_000, (1, 8), None), ("_SMALLEST_CHUNK_BYTES", 1, (1, 20), (4, 20))],
)
def test_large_scenes_are_cut_and_small_ones_share_files(
    path, monkeypatch, limit, value, chunks, shards
):
    monkeypatch.setattr(layout, limit, value)
    archive = hf.write_archive(samson(), path, 6)
    cube = zarr.open_array(path / "cube")
    assert cube.chunks[:2] == chunks and (cube.shards and cube.shards[:2]) == shards
    assert np.array_equal(cube[:], samson().scenes(range(6)).cube)
    assert archive[5] == samson().scene(5)


def test_an_archive_needs_none_of_the_recipes_files(path, tmp_path):
    hf.gan.load("samson").save(tmp_path / "mine.safetensors")
    np.save(tmp_path / "maps.npy", samson().scene(0).abundances)
    recipe = hf.Recipe.load(
        tmp_path / "mine.safetensors",
        size=9,
        abundances={"kind": "scene", "path": tmp_path / "maps.npy"},
    )
    hf.write_archive(recipe, path, 2)
    for name in "mine.safetensors", "maps.npy":
        (tmp_path / name).unlink()
    moved = hf.open_archive(path.rename(tmp_path / "moved"))
    assert moved.recipe.scene(5) == recipe.scene(5)


def interrupt_at(scene, monkeypatch):
    arrays = hf.Recipe.arrays

    def failing(recipe, indices, *given, **options):
        if scene in indices:
            raise KeyboardInterrupt
        return arrays(recipe, indices, *given, **options)

    monkeypatch.setattr(hf.Recipe, "arrays", failing)


def test_an_interrupted_archive_is_never_read_as_data_and_is_finished_later(path, tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(8, patch)
        hf.write_archive(samson(), path, 10)
    assert hf.open_archive(path)[7] == samson().scene(7)
    with pytest.raises(ValueError, match=r"scene 8 .* was never finished"):
        hf.open_archive(path)[8]
    assert xarray.open_zarr(path).cube[8].isnull().all()

    with pytest.MonkeyPatch.context() as patch:
        interrupt_at(5, patch)  # what is finished is not made again
        hf.write_archive(samson(), path, 10)
    hf.write_archive(samson(), path, 15)
    assert len(hf.write_archive(samson(), path, 3)) == 15
    hf.write_archive(samson(), tmp_path / "at-once", 15)
    assert xarray.open_zarr(path).identical(xarray.open_zarr(tmp_path / "at-once"))


def test_other_data_is_never_replaced(path, tmp_path):
    hf.write_archive(samson(), path, 2)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="another recipe"):
        hf.write_archive(samson(seed=1), path, 2)
    for other in "notes", "notes/a.txt":
        with pytest.raises(FileExistsError, match="not an hsiforge archive"):
            hf.write_archive(samson(), tmp_path / other, 2, overwrite=True)
    with pytest.raises(ValueError, match="dead_bands"):
        hf.write_archive(samson(sensor={"dead_bands": [999]}), path, 2, overwrite=True)
    with pytest.raises(OSError, match="GB free"):
        hf.write_archive(samson(), tmp_path / "huge", 10**9)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(5, patch)
        hf.write_archive(samson(seed=1), path, 9, overwrite=True)
    assert contents(tmp_path) == before

    assert hf.write_archive(samson(seed=1), path, 1, overwrite=True)[0] == samson(seed=1).scene(0)
    assert {entry.name for entry in tmp_path.iterdir()} == {"notes", "scenes.zarr"}


def test_an_empty_folder_is_used_and_keeps_what_is_added_to_it(tmp_path):
    assert len(hf.write_archive(samson(), tmp_path, 1)) == 1
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt is not part of the archive"):
        hf.write_archive(samson(seed=1), tmp_path, 1, overwrite=True)


@pytest.mark.parametrize("name", ["cube", "abundances", "mask"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda file: file.write_bytes(file.read_bytes()[:-50])]
)
def test_a_lost_or_cut_file_raises(path, name, damage):
    archive = hf.write_archive(samson(), path, 2)
    damage(next((path / name).glob("c.*")))
    with pytest.raises(ValueError, match=f"the {name} of scene 1"):
        archive[1]


def test_a_newer_format_is_refused(path):
    shutil.copytree(RELEASED / "learned.zarr", path)
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["format_version"] = 2
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match=r"format version 2 .* upgrade hsiforge"):
        hf.open_archive(path)


@pytest.mark.parametrize("limits", [{}, {"_CHUNK_BYTES": 50_000}, {"_SMALLEST_CHUNK_BYTES": 100}])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_compressed_and_halved_archives_read_alike_here_and_in_zarr(
    path, monkeypatch, limits, dtype
):
    for name, value in limits.items():
        monkeypatch.setattr(layout, name, value)
    monkeypatch.setattr(layout, "_BATCH_BYTES", 1 << 22)
    options = {"dtype": dtype, "compress": True, "pixel_endmembers": True}
    archive, wanted = hf.write_archive(samson(), path, 5, **options), samson().scene(4)

    def rounded(values):
        return values.to(getattr(torch, dtype)).float()

    halved = Held(rounded(wanted.pixel_endmembers())[None])
    assert archive[4] == wanted.replace(cube=rounded(wanted.cube), variability=halved)
    assert not archive.verify()
    stored = xarray.open_zarr(path)
    assert stored.cube.dtype == dtype and np.array_equal(stored.cube[4], archive[4].cube)
    assert np.array_equal(stored.pixel_endmembers[4], archive[4].pixel_endmembers())
    with pytest.raises(FileExistsError, match="is stored with compress=True"):
        hf.write_archive(samson(), path, 6, compress=False)
    assert hf.write_archive(samson(), path, 6).options == archive.options


def test_some_rows_of_a_scene(path, monkeypatch):
    monkeypatch.setattr(layout, "_CHUNK_BYTES", 50_000)
    archive, rows = hf.write_archive(samson(), path, 2), slice(5, 14)
    wanted = samson().scene(1).rows(rows)
    assert archive.read(1, rows) == wanted
    assert torch.equal(archive.read(1, rows).pixel_endmembers(), wanted.pixel_endmembers())


def flip_a_bit(file, place=0.5):
    data = bytearray(file.read_bytes())
    data[int(place * (len(data) - 1))] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("name", ["cube", "abundances", "endmembers"])
def test_one_flipped_bit_is_found_by_every_reader_and_repaired(path, name, place, compress):
    archive = hf.write_archive(samson(), path, 10, compress=compress)
    before = contents(path)
    flip_a_bit(next((path / name).glob("c.1.*")), place)
    with pytest.raises(ValueError, match=f"the {name} of scene 4"):
        archive[4]
    with pytest.raises(ValueError, match="checksum"):
        zarr.open_array(path / name)[4]
    assert [fault.scenes for fault in archive.verify()] == [range(4, 8)]
    repair_archive(path, archive.verify())
    assert contents(path) == before


def test_a_link_in_an_archive_cannot_lead_the_writing_out_of_it(path, tmp_path):
    hf.write_archive(samson(), path, 1)
    (path / "mask").symlink_to((path / "mask").rename(tmp_path / "outside"))
    before = contents(tmp_path / "outside")
    with pytest.raises(ValueError, match="leads out of the archive"):
        hf.write_archive(samson(), path, 9)
    assert contents(tmp_path / "outside") == before


def test_another_versions_archive_is_not_extended_with_unlike_scenes(path):
    shutil.copytree(RELEASED / "learned.zarr", path)
    zarr.open_array(path / "cube", mode="r+")[0] = 0.123
    with pytest.raises(FileExistsError, match="whose scenes differ"):
        hf.write_archive(hf.open_archive(path).recipe, path, 7)


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_urls(path, scheme):
    url = f"{scheme}://{path}"
    hf.write_archive(samson(), url, 3)
    archive = hf.write_archive(samson(), url, 9)
    assert archive[8] == samson().scene(8) and not archive.verify()
    assert np.array_equal(xarray.open_zarr(url).cube[2], samson().scene(2).cube)
    assert path.exists() == (scheme == "file")
    with pytest.raises(FileExistsError, match="another recipe"):
        hf.write_archive(samson(seed=1), url, 3)
