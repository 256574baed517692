"""However an archive comes to be, its files are the same."""

import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import hsiforge as hf
from helpers import contents, samson
from hsiforge.archive import layout
from hsiforge.store.place import Folder

COUNT = 150
SLOW = {"abundances": {"iterations": 30_000}}  # so that there is time to kill a writer


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "scenes.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "_BATCH_BYTES", 1 << 20)
        hf.write_archive(samson(**SLOW), path, COUNT)
    return contents(path)


def wait_for_scenes(path):
    deadline = time.monotonic() + 120
    while len(list(path.glob("finished/c.*"))) < 3:
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_killed_and_resumed(path, at_once, stop):
    program = (
        "import signal, sys, hsiforge as hf; from hsiforge.archive import layout;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); layout._BATCH_BYTES = 1 << 20;"
        f"hf.write_archive(hf.Recipe.load('samson', size=20, **{SLOW}), sys.argv[1], {COUNT})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program, path], stderr=subprocess.DEVNULL
    ) as writer:
        wait_for_scenes(path)
        writer.send_signal(stop)
    archive = hf.open_archive(path)
    assert 12 <= archive.count_finished() < COUNT
    assert {fault.problem for fault in archive.verify()} == {"never finished"}
    hf.write_archive(samson(**SLOW), path, COUNT)
    assert contents(path) == at_once


@pytest.mark.parametrize("files", [0, 1, 5, 16, 30])
def test_a_full_disk_at_any_moment_loses_nothing(path, tmp_path, files):
    write, written = Folder.write, []

    def filling(place, key, parts, durable=False):
        def cut_short():
            yield b"half"
            raise OSError(errno.ENOSPC, "No space left on device")

        written.append(key)
        write(place, key, parts if len(written) <= files else cut_short())

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Folder, "write", filling)
        hf.write_archive(samson(), path, 20)
    hf.write_archive(samson(), path, 20)
    hf.write_archive(samson(), tmp_path / "whole", 20)
    assert contents(path) == contents(tmp_path / "whole")


@pytest.mark.slow
def test_shards_that_begin_at_once(path, at_once):
    def run(shard):
        hf.write_archive(samson(**SLOW), path, COUNT, shard=(shard, 4))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(run, range(3)))
    assert hf.open_archive(path).verify()[0].scenes == range(12, 16)
    run(3)
    assert contents(path) == at_once


@pytest.mark.slow
def test_dask_with_a_worker_killed(path, at_once):
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        victim = next(iter(client.run(os.getpid).values()))
        job = pool.submit(
            hf.write_archive, samson(**SLOW), path, COUNT, scheduler=cluster.scheduler_address
        )
        wait_for_scenes(path)
        os.kill(victim, signal.SIGKILL)
        assert not job.done() and not job.result().verify()
    assert {
        name: data for name, data in contents(path).items() if "partial" not in name.parts
    } == at_once


@pytest.mark.parametrize("compress", [False, True])
def test_a_scene_written_in_strips(path, monkeypatch, compress):
    recipe = hf.Recipe.load(
        "regolith", size=(43, 30), sensor={"snr": 30, "blur": 2.0, "stripes": 0.02}
    )
    wanted = recipe.scene(1)
    monkeypatch.setattr(layout, "_WHOLE_BYTES", 300_000)
    monkeypatch.setattr(layout, "_BATCH_BYTES", 300_000)
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hf.Recipe, "arrays", None)
        archive = hf.write_archive(recipe, path, 2, compress=compress)
    assert archive[1] == wanted
    assert torch.get_num_threads() == threads


def test_small_scenes_do_not_make_a_file_each():
    assert layout.division(hf.Recipe.load("jasper", size=32), layout.Options()) == (64, 32)
