"""Goes through a cube of any kind a block at a time, so that a mapped file is never held whole."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, as_tensor
from hsiforge.ops.memory import new_output

_BLOCK_VALUES = 1 << 21
_GPU_BLOCK_VALUES = 1 << 27


class Blocks:
    """The spectra [n, B] of a cube [..., B], as floats of `dtype`. A pixel outside `mask` is NaN."""

    def __init__(
        self, cube: ArrayLike, mask: ArrayLike | None, device: torch.device, larger: int = 1
    ) -> None:
        self._limit = larger * _BLOCK_VALUES if device.type == "cpu" else _GPU_BLOCK_VALUES
        self._cube: Any = cube if isinstance(cube, Tensor | np.ndarray) else as_tensor("cube", cube)
        if self._cube.ndim < 1 or self._cube.shape[-1] < 1:
            raise ValueError(f"cube must be [..., bands], not {list(self._cube.shape)}")
        self.pixels: Sequence[int] = self._cube.shape[:-1]
        self.bands: int = self._cube.shape[-1]
        self.device, self.dtype = device, as_floats(cube=self._cube[..., :0])[0].dtype
        self._mask = None if mask is None else as_tensor("mask", mask).to(device)
        if self._mask is not None:
            checks.shape("mask", self._mask, *self.pixels)

    def spectra_at(self, places: Sequence[int]) -> Tensor:
        """The pixels [n, B] at those places in row-major order."""
        rows = [as_tensor("cube", self._cube[np.unravel_index(at, self.pixels)]) for at in places]
        return torch.stack(rows).detach().to(self.device, self.dtype)

    def parts(self, width: int) -> Iterator[Tensor]:
        """The blocks, cut so that `width` values for each pixel take no more memory than one."""
        # Blocks that are views take no memory, so fewer and longer ones serve.
        in_place = self._mask is None and _is_ready(self._cube, self.dtype, self.device)
        for block in self._blocks(self._limit * (max(1, self.bands // width) if in_place else 1)):
            yield from block.split(max(1, self._limit // width))

    def gathered(self, parts: Iterable[Tensor]) -> Tensor:
        """Rows [n, K] for the pixels in order, as [..., K] in the cube's precision."""
        whole, first = None, 0
        for part in parts:
            if whole is None:
                whole = new_output(part, (math.prod(self.pixels), part.shape[1]), self.dtype)
            whole[first : first + len(part)], first = part, first + len(part)
        assert whole is not None
        return whole.view(*self.pixels, whole.shape[1])

    def __iter__(self) -> Iterator[Tensor]:
        return self._blocks(self._limit)

    def _blocks(self, values: int) -> Iterator[Tensor]:
        cube = self._cube if self.pixels else self._cube[None]
        step = max(1, values // max(1, math.prod(cube.shape[1:])))
        for first in range(0, max(1, len(cube)), step):
            part = as_tensor("cube", cube[first : first + step])
            block = part.to(self.device, self.dtype, memory_format=torch.contiguous_format)
            block = block.reshape(-1, self.bands)
            if self._mask is not None:
                kept = self._mask.reshape(cube.shape[:-1])[first : first + step].reshape(-1, 1)
                block = block.where(kept != 0, torch.nan)
            yield block


def _is_ready(cube: Any, dtype: torch.dtype, device: torch.device) -> bool:
    """Whether a kernel can read it where it lies."""
    if isinstance(cube, Tensor):
        return cube.is_contiguous() and cube.dtype == dtype and cube.device == device
    plain = type(cube) is np.ndarray and cube.flags.c_contiguous and cube.flags.aligned
    return plain and cube.dtype in (np.float32, np.float64) and device.type == "cpu"
