import pytest
import torch
from torch.utils.data import DataLoader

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
