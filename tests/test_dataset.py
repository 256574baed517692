import copy
import itertools
import subprocess
import sys

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

import hsiforge as hf


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}]
)
def test_batches_are_the_recipes_scenes_with_any_workers(workers):
    recipe = hf.Recipe.load("samson", size=12, sensor={"snr": 30})
    wanted = recipe.scenes(range(7))
    batches = list(DataLoader(hf.SceneDataset(recipe, 7), batch_size=3, **workers))
    for name, values in wanted.arrays().items():
        assert torch.equal(torch.cat([batch[name] for batch in batches]), values)


def test_indexing():
    dataset = hf.SceneDataset(hf.Recipe.load("samson", size=4), 3)
    assert len(list(dataset)) == 3 and torch.equal(dataset[-1]["cube"], dataset[2]["cube"])


def test_a_batch_is_not_copied_unless_its_items_were_changed():
    items = hf.SceneDataset(hf.Recipe.load("samson", size=4), 3).__getitems__([0, 1, 2])
    assert default_collate(items)["cube"].data_ptr() == items[0]["cube"].data_ptr()
    items[1]["mask"] = ~items[1]["mask"]
    for chosen in items, items[::-1], items[1:]:
        wanted = default_collate([dict(item) for item in chosen])
        torch.testing.assert_close(default_collate(chosen), wanted, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}]
)
def test_an_archive_serves_the_same_batches(tmp_path, workers):
    recipe = hf.Recipe.load("samson", size=12, sensor={"snr": {"min": 20, "max": 30}})
    stored = hf.SceneDataset(hf.write_archive(recipe, tmp_path / "scenes.zarr", 7))
    found, wanted = (
        list(DataLoader(each, batch_size=3, **more))
        for each, more in ((stored, workers), (hf.SceneDataset(recipe, 7), {}))
    )
    torch.testing.assert_close(found, wanted, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_share_out_one_stream_with_any_workers(monkeypatch, workers):
    recipe, taken = hf.Recipe.load("samson", size=8), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        loader = DataLoader(
            hf.SceneStream(recipe, 3, start=1), batch_size=None, num_workers=workers
        )
        taken.append([batch["cube"] for batch in itertools.islice(loader, 3)])
    dealt = torch.cat([cube for step in zip(*taken, strict=True) for cube in step])
    assert torch.equal(dealt, recipe.scenes(range(6, 24)).cube)


def test_a_stream_keeps_its_rank_in_a_process_that_has_none(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("hsiforge.dataset._in_group", lambda: (1, 2))
        sent = copy.copy(hf.SceneStream(hf.Recipe.load("samson", size=4), 2))
    for stream in sent, copy.copy(sent):
        assert (stream.rank, stream.world_size) == (1, 2)


RANKED = """
import sys, torch, hsiforge as hf
if __name__ == "__main__":
    rank, recipe = int(sys.argv[1]), hf.Recipe.load("samson", size=4)
    stream = hf.SceneStream(recipe, 2)
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=rank, world_size=2)
    for workers in {}, {"num_workers": 1, "multiprocessing_context": "spawn"}:
        batch = next(iter(torch.utils.data.DataLoader(stream, batch_size=None, **workers)))
        assert batch["cube"].equal(recipe.scenes([2 * rank, 2 * rank + 1]).cube)
    torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_a_stream_made_before_the_process_group_still_has_its_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANKED, rank, tmp_path / "group"]) for rank in "01"
    ]
    assert [each.wait(120) for each in ranks] == [0, 0]


def test_fields_are_the_same_from_a_recipe_and_from_an_archive(tmp_path):
    recipe, fields = (
        hf.Recipe.load("samson", size=6, sensor={"snr": 9}),
        ["labels", "clean", "pixel_endmembers"],
    )
    wanted = next(iter(hf.SceneStream(recipe, 3, fields=fields)))
    assert list(wanted) == fields and wanted["pixel_endmembers"].equal(
        recipe.scenes(range(3)).pixel_endmembers()
    )
    stored = hf.write_archive(recipe, tmp_path / "a.zarr", 3, fields=["labels"])
    for source in recipe, stored:
        (batch,) = DataLoader(hf.SceneDataset(source, 3, fields=fields), 3)
        torch.testing.assert_close(batch, wanted, rtol=0, atol=0)
