"""Archives on an S3 server that runs on this machine, in a process of its own."""

import os
import re
import socket
import subprocess
import sys
import time
import uuid
from functools import partial

import pytest
import torch
import xarray
from torch.utils.data import DataLoader

import hsiforge as hf
from helpers import samson, together
from hsiforge.archive import repair_archive

# moto tests a condition and then writes, where S3 does both in one step.
SERVER = """
import sys
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
import threading
application, lock = DomainDispatcherApplication(create_backend_app), threading.Lock()
def one_at_a_time(*request):
    with lock:
        print(request[0]["REQUEST_METHOD"], request[0]["PATH_INFO"], flush=True)
        return list(application(*request))
run_simple("127.0.0.1", int(sys.argv[1]), one_at_a_time, threaded=True)
"""


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Starts the server, points every client at it, and gives a function that lists what it was asked."""
    import fsspec

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log, endpoint = tmp_path_factory.mktemp("s3") / "requests", f"http://127.0.0.1:{port}"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-E", "-c", SERVER, str(port)],
            stdout=output,
            stderr=subprocess.DEVNULL,
        ) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        settings = {
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "ENDPOINT_URL": endpoint,
        }
        settings |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("FSSPEC_S3_ENDPOINT_URL", endpoint)
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            assert server.poll() is None
            yield lambda: log.read_text().splitlines()
        finally:
            server.kill()


@pytest.fixture
def s3(requests):
    import fsspec

    return fsspec.filesystem("s3")


@pytest.fixture
def url(s3, path):
    s3.mkdir(bucket := uuid.uuid4().hex)
    return f"s3://{bucket}/scenes.zarr"


@pytest.mark.slow
@pytest.mark.parametrize("compress", [False, True])
def test_a_patch_takes_two_requests_and_is_the_same_without_its_pack(url, s3, requests, compress):
    recipe = samson(sensor={"snr": {"min": 20, "max": 30}})
    hf.write_archive(recipe, url, 5, compress=compress)
    hf.write_archive(recipe, url, 10)
    archive = hf.open_archive(url)
    for index in 9, 0, 5:
        before = len(requests())
        scene = archive[index]
        assert len(requests()) - before == 2
        assert scene == recipe.scene(index)
    assert archive.read(6, slice(3, 8)) == recipe.scene(6).rows(slice(3, 8))
    s3.pipe_file(f"{url}/finished/packed.0", b"cut")
    s3.rm_file(f"{url}/finished/packed.1")
    for index in 1, 5:
        assert hf.open_archive(url)[index] == recipe.scene(index)
    assert not archive.verify()
    assert torch.equal(torch.tensor(xarray.open_zarr(url).cube[7].values), recipe.scene(7).cube)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_read_it(url):
    dataset = hf.SceneDataset(hf.write_archive(samson(), url, 6))
    dataset[0]
    loader = DataLoader(dataset, 3, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert torch.equal(
        torch.cat([batch["cube"] for batch in loader]), samson().scenes(range(6)).cube
    )


@pytest.mark.slow
def test_other_jobs_scenes_are_seen_despite_an_earlier_listing(url, s3):
    archive = hf.write_archive(samson(), url, 8, shard=(0, 2))
    for folder in "finished", *archive.arrays:
        s3.ls(f"{url}/{folder}")
    with pytest.raises(ValueError, match="never finished"):
        archive[5]
    program = (
        "import sys, hsiforge as hf;"
        "hf.write_archive(hf.open_archive(sys.argv[1]).recipe, sys.argv[1], 8, shard=(1, 2))"
    )
    subprocess.run([sys.executable, "-c", program, url], check=True)
    assert archive[5] == samson().scene(5) and not archive.verify()


def test_a_mistyped_bucket_is_not_made(s3):
    with pytest.raises(FileNotFoundError, match="there is no mistyped"):
        hf.write_archive(samson(), "s3://mistyped/scenes.zarr", 1)
    assert "mistyped" not in s3.ls("", refresh=True)


@pytest.mark.slow
def test_jobs_that_begin_together(url):
    outcomes = together(*(partial(hf.write_archive, samson(seed=s), url, 6) for s in (1, 2)))
    (seed,) = (at for at, each in enumerate(outcomes, 1) if isinstance(each, hf.Archive))
    together(*(partial(hf.write_archive, samson(seed=seed), url, count) for count in (9, 11)))
    assert list(hf.open_archive(url)) == [samson(seed=seed).scene(at) for at in range(11)]


def test_a_killed_writers_lock_runs_out(url, s3, monkeypatch):
    monkeypatch.setattr("hsiforge.store.remote._LEASE", 0.2)
    s3.pipe_file(f"{url}/finished/lock", b"held")
    assert hf.write_archive(samson(), url, 1)[0] == samson().scene(0)


def test_damage_is_mended_and_another_archive_is_not_taken_for_this_one(url, s3):
    old = hf.write_archive(samson(), url, 4)
    s3.pipe_file(f"{url}/zarr.json", b"")
    s3.pipe_file(f"{url}/cube/c.0.0.0.0", b"cut")
    repair_archive(url)
    assert old[3] == samson().scene(3)
    s3.rm(url, recursive=True)
    hf.write_archive(samson(seed=1), url, 4)
    with pytest.raises(ValueError, match="was replaced"):
        old[3]


def test_a_failing_server_is_not_taken_for_unfinished_scenes(url, s3, monkeypatch):
    archive = hf.write_archive(samson(), url, 1)

    def refuse(*_, **__):
        raise RuntimeError("no connection")

    monkeypatch.setattr(s3, "cat_file", refuse)
    with pytest.raises(RuntimeError, match="no connection"):
        archive.finished()


@pytest.mark.slow
def test_dask_workers_write_it(url, requests):
    from distributed import LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options, host="127.0.0.1") as cluster:
        archive = hf.write_archive(samson(), url, 18, scheduler=cluster)
    assert list(archive) == [samson().scene(index) for index in range(18)] and not archive.verify()
    assert sum(bool(re.match(rf"PUT /{url[5:]}/cube/c", line)) for line in requests()) == 5
