"""Scenes as a torch Dataset, made on demand."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.data import Dataset

from hsiforge import checks, runtime
from hsiforge.recipe import Recipe


class SceneDataset(Dataset[dict[str, Tensor]]):
    """Item i holds the arrays of `recipe.scene(i)` and the values that it drew, by name.

    Nothing is stored. A DataLoader's batch is made in one pass, and is the same with any number
    of workers.
    """

    def __init__(self, recipe: Recipe, count: int, device: str | torch.device = "cpu") -> None:
        if not isinstance(recipe, Recipe):
            raise TypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
        self.recipe = recipe
        self.count = checks.integer("count", count, 0, checks.MAX_SCENE_INDEX + 1)
        self.device = runtime.usable_device(device)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Tensor]]:
        batch = self.recipe.scenes(
            [checks.index(index, self.count) for index in indices], self.device
        )
        fields = batch.fields()
        return [dict(zip(fields, item, strict=True)) for item in zip(*fields.values(), strict=True)]
