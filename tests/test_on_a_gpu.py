"""The product as a whole on a GPU, real or pretend."""

import sys

import pytest
import torch
from torch.utils.data import DataLoader

import hsiforge as hf
from helpers import minerals, samson
from hsiforge.studies import methods

pretend = sys.modules.get("pretend_cuda")
only_pretend = pytest.mark.skipif(
    not pretend, reason="counts on the pretend device: make test-pretend"
)


def assert_near(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=5e-4, atol=5e-5, check_device=False)


@pytest.mark.parametrize("strips", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_archive_from_the_gpu_is_read_checked_and_extended_on_the_cpu(
    gpu, tmp_path, monkeypatch, dtype, strips
):
    for limit in ("_WHOLE_BYTES", "_BATCH_BYTES") * strips:
        monkeypatch.setattr(f"hsiforge.archive.layout.{limit}", 100_000)
    recipe = samson(sensor={"snr": {"min": 20, "max": 40}, "blur": 1.0})
    archive = hf.write_archive(
        recipe, tmp_path / "a.zarr", 5, device=gpu, dtype=dtype, fields=["labels"]
    )
    assert not archive.verify() and archive[4].pixel_endmembers().equal(
        recipe.scene(4).pixel_endmembers()
    )
    assert len(hf.write_archive(recipe, tmp_path / "a.zarr", 7)) == 7
    item = hf.SceneDataset(archive, device=gpu)[3]
    assert item["cube"].is_cuda and item["abundances"].cpu().equal(archive[3].abundances)


def test_streams_datasets_and_exports_on_the_gpu(gpu, tmp_path):
    recipe, fields = (
        samson(endmembers={"truncation": {"min": 0.2, "max": 1}}),
        ["cube", "pixel_endmembers"],
    )
    wanted = recipe.arrays(range(4), fields=fields)
    for loader in (
        hf.SceneStream(recipe, 4, gpu, fields=fields),
        DataLoader(hf.SceneDataset(recipe, 4, gpu, fields=fields), 4),
    ):
        batch = next(iter(loader))
        assert batch["cube"].is_cuda
        assert_near(batch, wanted)
    hf.write_scene(scene := recipe.scene(0, gpu), tmp_path / "a.npz", pixel_endmembers=True)
    assert hf.read_scene(tmp_path / "a.npz") == scene == scene.to("cpu")


@pytest.mark.parametrize("name", [*methods.SOLVERS, *methods.EXTRACTORS, *methods.SEARCHERS, "nmf"])
def test_unmixers_score_alike_on_the_gpu(gpu, name):
    scene = minerals(snr=40, size=32)
    found, wanted = (run[5:12] for run in hf.evaluate([scene.to(gpu), scene], [name]).runs)
    assert found[0] == pytest.approx(wanted[0], abs=0.1)
    assert found[1] == pytest.approx(wanted[1], abs=2e-3)
    assert found[-1] == pytest.approx(wanted[-1], abs=2e-3)


@only_pretend
def test_the_pretend_gpu_catches_a_mix_up_and_counts(gpu):
    here, there = torch.ones(3, device=gpu), torch.ones(3, device="cuda:1")
    for other in there, torch.ones(3):
        with pytest.raises(RuntimeError, match="same device"):
            here + other
    pretend.counts.clear()
    float((here + here).sum())
    assert pretend.counts == {"launches": 2, "waits": 1}


@only_pretend
def test_an_archive_is_made_on_the_callers_current_pretend_gpu(gpu, tmp_path):
    pretend.launched_on.clear()
    with torch.cuda.device("cuda:1"):
        hf.write_archive(samson(), tmp_path / "a.zarr", 3, device="cuda")
    assert pretend.launched_on == {1}
