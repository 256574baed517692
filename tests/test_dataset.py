import itertools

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
