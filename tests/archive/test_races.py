"""Jobs and readers that meet at one path."""

import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
import xarray
import zarr

import hsiforge as hf
from helpers import contents, samson, together
from hsiforge.gan import modes


@pytest.mark.slow
@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_recipes_begun_together_exactly_one_wins(path, overwrite):
    recipes = [samson(seed=seed) for seed in (1, 2)]
    for attempt in range(10):
        target = path.with_name(f"{attempt}.zarr")
        if overwrite:
            hf.write_archive(samson(), target, 1)
        write = partial(hf.write_archive, path=target, count=12, overwrite=overwrite)
        outcomes = together(*(partial(write, recipe) for recipe in recipes))
        (winner,) = (r for r, o in zip(recipes, outcomes, strict=True) if isinstance(o, hf.Archive))
        (error,) = (each for each in outcomes if isinstance(each, Exception))
        assert ("was replaced" if overwrite else "another recipe") in str(error)
        assert list(hf.open_archive(target)) == [winner.scene(index) for index in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize("before", [0, 3])
@pytest.mark.parametrize("counts", [(22, 22), (10, 23), (9, 10, 11)])
def test_writers_of_one_recipe_leave_the_longest_archive(path, counts, before):
    hf.write_archive(samson(), path, max(counts))
    for attempt in range(4):
        target = path.with_name(f"{attempt}.zarr")
        if before:
            hf.write_archive(samson(), target, before)
        outcomes = together(*(partial(hf.write_archive, samson(), target, n) for n in counts))
        assert all(isinstance(each, hf.Archive) for each in outcomes), outcomes
        assert xarray.open_zarr(target).identical(xarray.open_zarr(path))
        assert not hf.open_archive(target).verify()


def test_a_short_last_batch_never_replaces_a_longer_one(path, monkeypatch):
    """The first job has counted its scenes when the second raises the count and finishes."""
    arrays, second = hf.Recipe.arrays, []

    def overtaken(recipe, indices, *given, **options):
        if indices == range(4) and not second:
            second.append(None)
            hf.write_archive(samson(), path, 8)
        return arrays(recipe, indices, *given, **options)

    monkeypatch.setattr(hf.Recipe, "arrays", overtaken)
    monkeypatch.setattr("hsiforge.archive.filling._MOST_WORKERS", 1)
    assert list(hf.write_archive(samson(), path, 6)) == [samson().scene(at) for at in range(8)]


@pytest.mark.slow
def test_it_opens_and_verifies_at_any_moment_of_an_extension(path):
    recipe, done = samson(), threading.Event()
    hf.write_archive(recipe, path, 1)

    def extend():
        try:
            for count in range(2, 16):
                hf.write_archive(recipe, path, count)
        finally:
            done.set()

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(extend)
        while not done.is_set():
            assert {fault.problem for fault in hf.open_archive(path).verify()} <= {"never finished"}
        job.result()


@pytest.mark.parametrize("changes", [{"seed": 1}, {"sensor": {"snr": 30}}])
def test_what_was_opened_before_an_overwrite_raises(path, changes):
    old = hf.write_archive(samson(), path, 2)
    scene, sent = old[0], pickle.dumps(old)
    hf.write_archive(samson(), path, 7)
    assert old[1] == samson().scene(1)
    hf.write_archive(samson(**changes), path, 2, overwrite=True)
    for use in lambda: old[0], old.verify, old.finished, scene.pixel_endmembers:
        with pytest.raises(ValueError, match="was replaced"):
            use()
    with pytest.raises(ValueError, match="another archive"):
        pickle.loads(sent)


def test_a_writer_stops_when_its_archive_is_overwritten(path, monkeypatch):
    arrays = hf.Recipe.arrays

    def overtaken(recipe, indices, *given, **options):
        if recipe.seed == 0 and indices == range(4, 8):
            hf.write_archive(samson(seed=1), path, 12, overwrite=True)
        return arrays(recipe, indices, *given, **options)

    monkeypatch.setattr(hf.Recipe, "arrays", overtaken)
    with pytest.raises(ValueError, match="was replaced"):
        hf.write_archive(samson(), path, 12)
    assert list(hf.open_archive(path)) == [samson(seed=1).scene(at) for at in range(12)]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("rows", [slice(None), slice(5, 9)])
def test_truth_that_is_made_again_must_still_fit_the_cube(path, monkeypatch, dtype, rows):
    scene = hf.write_archive(samson(), path, 2, dtype=dtype).read(1, rows)
    assert torch.equal(scene.pixel_endmembers(), samson().scene(1).rows(rows).pixel_endmembers())
    op = modes.components
    monkeypatch.setattr(
        modes, "components", lambda *given: op(*given[:4], given[4] + 1, *given[5:])
    )
    with pytest.raises(ValueError, match="no longer gives scene 1"):
        scene.pixel_endmembers()
    with pytest.raises(FileExistsError, match="scenes differ"):
        hf.write_archive(samson(), path, 9)


@pytest.mark.parametrize(
    "name", ["predictions", "my.notes", "sources/mine", "scale/mine.npy", None]
)
def test_an_overwrite_deletes_nothing_that_the_user_added(path, name):
    hf.write_archive(samson(), path, 2)
    group = zarr.open_group(path, mode="r+")
    if name is None:
        group.attrs["doi"] = "10.0/mine"
    elif name.endswith(".npy"):
        (path / name).write_text("mine")
    else:
        group.create_array(name, data=torch.ones(2).numpy())
    assert hf.write_archive(samson(), path, 5)[4] == samson().scene(4)
    before = contents(path)
    with pytest.raises(FileExistsError, match=f"{name or 'doi'}'? is not part of the archive"):
        hf.write_archive(samson(seed=1), path, 2, overwrite=True)
    assert contents(path) == before


@pytest.mark.slow
def test_what_a_killed_overwrite_left_goes_with_the_next_run(path):
    hf.write_archive(samson(), path, 2)
    before = contents(path)
    program = (
        "import sys, hsiforge as hf; recipe = hf.Recipe.load('samson', size=20, abundances="
        "{'iterations': 10**5}); hf.write_archive(recipe, sys.argv[1], 999, overwrite=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program, path]) as writer:
        while not list(path.parent.glob("*partial*/**/cube")):
            assert writer.poll() is None
            time.sleep(0.01)
        hf.write_archive(samson(), path.with_name("other"), 1)
        assert list(path.parent.glob("*partial*/**/cube"))  # not while it lives
        writer.send_signal(signal.SIGKILL)
    assert contents(path) == before
    hf.write_archive(samson(), path, 2)
    assert {entry.name for entry in path.parent.iterdir()} == {path.name, "other"}
