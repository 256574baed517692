"""Outputs that are quick to write for the first time.

The system clears every new page, which takes as long as most kernels do. So large outputs ask for
huge pages, and the memory of a few that have been dropped is kept for the next of their size.
"""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge import _core
from hsiforge.core.arrays import Values

_LARGE_BYTES = 1 << 20
_KEPT_BYTES = 512 << 20
_NUMPY = {torch.float32: np.float32, torch.float64: np.float64, torch.int32: np.int32}

# Oldest first, by id. A tensor may be dropped in any thread, even while that is in here, so this is
# changed only by single operations and has no lock.
_idle: dict[int, Tensor] = {}


def new_output(like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
    """An uninitialised tensor on `like`'s device."""
    dtype = dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE_BYTES or not like.is_cpu or dtype not in _NUMPY:
        return like.new_empty(shape, dtype=dtype)
    return torch.from_numpy(new_array(shape, np.dtype(_NUMPY[dtype])))


def new_array(shape: Sequence[int], dtype: np.dtype[Any]) -> Values:
    """An uninitialised NumPy array."""
    if (size := math.prod(shape) * dtype.itemsize) < _LARGE_BYTES:
        return np.empty(shape, dtype)
    # Every view and tensor holds this array, so it outlives the last of them.
    lease = (block := _take(size)).numpy()
    weakref.finalize(lease, _give_back, block).atexit = False
    return lease.view(dtype).reshape(shape)


def release_memory() -> None:
    """Returns the memory that is kept for later outputs, at most 512 MB, to the system."""
    _idle.clear()
    _core.trim_heap()


def _take(size: int) -> Tensor:
    for key, block in reversed(_idle.copy().items()):
        if block.nbytes == size and _idle.pop(key, None) is not None:
            return block
    _shrink_to(_KEPT_BYTES // 4 - size)  # so that what is kept adds little to the peak
    block = torch.empty(size, dtype=torch.uint8, device="cpu")
    _core.advise_huge_pages(block.data_ptr(), size)
    return block


def _give_back(block: Tensor) -> None:
    if block.nbytes < _KEPT_BYTES // 2:
        _idle[id(block)] = block
        _shrink_to(_KEPT_BYTES)


def _shrink_to(limit: int) -> None:
    blocks = _idle.copy()
    total = sum(block.nbytes for block in blocks.values())
    for key, block in blocks.items():
        if total <= limit:
            return
        total -= block.nbytes
        _idle.pop(key, None)
