"""Scenes for torch's DataLoader: by index from a recipe or an archive, or as an endless stream."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributed
from torch.utils.data import Dataset, IterableDataset, get_worker_info
from torch.utils.data._utils import collate

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.recipe import Recipe

if TYPE_CHECKING:
    from hsiforge.archive import Archive

__all__ = ["SceneDataset", "SceneStream"]

Fields = dict[str, Tensor]


class SceneDataset(Dataset[Fields]):
    """A torch dataset whose item i is scene i, as a dict of tensors: "cube" [H, W, B], "abundances"
    [H, W, R] and so on, and the values that its ranges drew.

    From a recipe nothing is stored: a DataLoader's batch is made in one pass, and is the same with
    any number of workers. From an archive, `count` may be left out.

    `fields` names just the arrays to give, such as ["cube", "labels"]; no others are computed or
    read.
    """

    def __init__(
        self,
        recipe: "Recipe | Archive",
        count: int | None = None,
        device: str | torch.device = "cpu",
        *,
        fields: Iterable[str] | None = None,
    ) -> None:
        self._source, self._archive = recipe, None
        if not isinstance(recipe, Recipe):
            from hsiforge.archive import Archive

            if not isinstance(recipe, Archive):
                raise TypeError(
                    f"recipe must be a Recipe or an Archive, not {type(recipe).__name__}"
                )
            self._archive, count = recipe, len(recipe) if count is None else count
        self.fields = recipe.chosen(fields)
        """The names in each item."""
        most = checks.MAX_SCENE_INDEX + 1 if self._archive is None else len(self._archive)
        self.count = checks.integer("count", count, 0, most)
        """How many scenes it has."""
        self.device = runtime.usable_device(device)
        """Where its tensors are."""

    @property
    def recipe(self) -> Recipe:
        """The recipe that makes its scenes."""
        return self._source if isinstance(self._source, Recipe) else self._source.recipe

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Fields:
        return dict(self.__getitems__([index])[0])

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Fields]:
        numbers = [checks.index(index, self.count) for index in indices]
        if self._archive is not None:
            return [
                {
                    name: each.to(self.device)
                    for name, each in self._archive.arrays_of(number, self.fields).items()
                }
                for number in numbers
            ]
        fields = self.recipe.arrays(numbers, self.device, fields=self.fields)
        items = zip(*(values.unbind() for values in fields.values()), strict=True)
        return [_Item(zip(fields, item, strict=True)) for item in items]


class SceneStream(IterableDataset[Fields]):
    """Endless batches of new scenes, each a dict of tensors such as "cube" [N, H, W, B]. Iterate it,
    or give it to a DataLoader with `batch_size=None`.

    The batches are the same with any number of workers, and no two ranks share a scene. `rank` and
    `world_size` default to torch.distributed's, or to RANK and WORLD_SIZE. `start` is how many
    batches to skip, to go on from a checkpoint; each new iteration begins there. `fields` names
    just the arrays to give.
    """

    def __init__(
        self,
        recipe: Recipe,
        batch_size: int,
        device: str | torch.device = "cpu",
        *,
        fields: Iterable[str] | None = None,
        start: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not isinstance(recipe, Recipe):
            raise TypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
        self.recipe = recipe
        """The recipe that makes its scenes."""
        self.device = runtime.usable_device(device)
        """Where they are made."""
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        """N, the scenes in a batch."""
        self.start = checks.integer("start", start, 0)
        """How many batches each iteration skips."""
        self.fields = recipe.chosen(fields)
        """The names in each batch."""
        self._given, self._sent = (rank, world_size), None
        if world_size is not None:
            checks.integer("world_size", world_size, 1)
        if rank is not None:
            checks.integer("rank", rank, 0, None if world_size is None else world_size - 1)

    # These are looked up when they are needed, since the process group may be set up after the stream.
    @property
    def rank(self) -> int:
        """The number of this process among those that share the stream, from 0."""
        return self._part()[0]

    @property
    def world_size(self) -> int:
        """How many processes share it."""
        return self._part()[1]

    def __iter__(self) -> Iterator[Fields]:
        worker, (rank, world_size) = get_worker_info(), self._part()
        own, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        for step in itertools.count(self.start + own, workers):
            first = (step * world_size + rank) * self.batch_size
            yield self.recipe.arrays(
                range(first, first + self.batch_size), self.device, fields=self.fields
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker is told its parent's part: unless it was forked it has no process group, and a
        fork server gives it the environment that the first worker had."""
        return vars(self) | {"_sent": _in_group() or _in_environment() or self._sent}

    def _part(self) -> tuple[int, int]:
        of_parent = self._sent if get_worker_info() else None
        usual = _in_group() or of_parent or _in_environment() or self._sent or (0, 1)
        rank, world_size = (
            usual[at] if given is None else given for at, given in enumerate(self._given)
        )
        return checks.integer(
            "rank", rank, 0, checks.integer("world_size", world_size, 1) - 1
        ), world_size


def _in_group() -> tuple[int, int] | None:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _in_environment() -> tuple[int, int] | None:
    if os.environ.keys() & {"RANK", "WORLD_SIZE"}:
        return int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    return None


class _Item(Fields):
    """A scene whose arrays are views of its batch's."""


def _collate(items: Sequence[Fields], **options: Any) -> Fields:
    """Stacking a batch's own views would copy it, which takes a third as long as making it."""
    return {name: _rejoined([item[name] for item in items], options) for name in items[0]}


def _rejoined(parts: list[Tensor], options: dict[str, Any]) -> Tensor:
    first = parts[0]
    # A worker's batch has to go to shared memory, and stacking does that in the same pass.
    if get_worker_info() is None and all(
        isinstance(part, Tensor)
        and part._base is not None
        and part._base is first._base
        and (part.shape, part.dtype) == (first.shape, first.dtype)
        and part.is_contiguous()
        and part.storage_offset() == first.storage_offset() + at * first.numel()
        for at, part in enumerate(parts)
    ):
        return first.as_strided((len(parts), *first.shape), (first.numel(), *first.stride()))
    return collate.collate(parts, **options)


collate.default_collate_fn_map[_Item] = _collate
