"""A batch of a recipe as one CUDA graph."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.transfers import SCENES, Staging
from hsiforge.recipe import ranges
from hsiforge.recipe.recipe import Recipe

_SPARE_BYTES = 1 << 16  # a stage may send a little more while it is captured


class SceneGraph:
    """`recipe.arrays` for batches of one size, captured once and then replayed for any scenes.

    A call costs one copy to the GPU and one launch of the graph, so it pays for batches of small
    patches, whose time is otherwise Python's. Every call gives the same tensors, with new values:
    clone what must outlast the next, or capture a training step that reads them.

    Raises ValueError for a range that changes the shape of the work, such as a field's `length`. On
    the CPU there is no graph, and each call is `recipe.arrays`.
    """

    @runtime.isolated
    def __init__(
        self,
        recipe: Recipe,
        batch_size: int,
        device: str | torch.device = "cuda",
        *,
        fields: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(recipe, Recipe):
            raise TypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
        self.recipe = recipe
        """The recipe that makes its scenes."""
        self.batch_size = checks.integer("batch_size", batch_size, 1)
        """N, the scenes in a batch."""
        self.device = runtime.usable_device(device)
        """Where they are made."""
        self.fields = recipe.chosen(fields)
        """The names in each batch."""
        self._ranges = ranges.names_in(recipe.settings)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                self._capture()

    @runtime.isolated
    def __call__(self, indices: Iterable[int] | Tensor) -> dict[str, Tensor]:
        """The arrays [batch_size, ...] of the scenes with those numbers, by name."""
        numbers = indices.tolist() if isinstance(indices, Tensor) else list(indices)
        if len(numbers) != self.batch_size:
            raise ValueError(f"indices must name {self.batch_size} scenes, not {len(numbers)}")
        if self.device.type == "cpu":
            return self.recipe.arrays(numbers, fields=self.fields)
        drawn = self.recipe.arrays(numbers, fields=self._ranges)
        with torch.cuda.device(self.device):
            self._staging.send({SCENES: numbers} | {n: own.tolist() for n, own in drawn.items()})
            self._graph.replay()
        return dict(self._arrays)

    def _capture(self) -> None:
        make = partial(self.recipe.arrays, range(self.batch_size), self.device, fields=self.fields)
        # The first batch sends the constants and loads the kernels, which cannot be captured.
        with (rehearsal := Staging()).in_use():
            make()
        self._staging = Staging(
            torch.empty(rehearsal.size + _SPARE_BYTES, dtype=torch.uint8, device=self.device)
        )
        self._graph, self._constants = torch.cuda.CUDAGraph(), _Constants()
        # Other threads, such as a DataLoader's that pins memory, may go on using CUDA meanwhile.
        capture = torch.cuda.graph(
            self._graph, stream=torch.cuda.Stream(self.device), capture_error_mode="thread_local"
        )
        try:
            with capture, self._staging.in_use(), self._constants:
                self._arrays = make()
        except RuntimeError as error:
            error.add_note(
                "In a graph, no stage may read a tensor's values or call tensor.to(device); "
                "see batch.constant."
            )
            raise


class _Constants(TorchDispatchMode):
    """Holds the tensors that were there before the capture and that it reads. A graph knows only their
    addresses, and the caches that they come from may drop them."""

    def __init__(self) -> None:
        super().__init__()
        self._by_address: dict[int, Tensor | None] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        for values, is_read in ((args, kwargs), True), (result, False):
            for each in tree_leaves(values):
                if isinstance(each, Tensor) and each.is_cuda:
                    address = each.untyped_storage().data_ptr()
                    self._by_address.setdefault(address, each if is_read else None)
        return result
