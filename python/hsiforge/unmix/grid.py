"""A cube's pixels as maps with a border, on which kernels can reach each pixel's neighbours."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from hsiforge.ops.memory import new_output
from hsiforge.unmix.blocks import Blocks


class Grid:
    """Maps are [K, H + 2, W + 1], and 0 in the border and in pixels that are not usable.

    A list of spectra has no neighbours, and `is_image` is False.
    """

    def __init__(self, blocks: Blocks, method: str) -> None:
        if len(blocks.pixels) > 2:
            raise ValueError(f"{method} takes one cube [H, W, B] or spectra [N, B], not a batch")
        self._blocks, self.is_image = blocks, len(blocks.pixels) == 2
        self._size = blocks.pixels if self.is_image else (math.prod(blocks.pixels), 1)
        if 0 in self._size:
            raise ValueError("the cube has no pixels")
        self.shape = self._size[0] + 2, self._size[1] + self.is_image

    def maps(self, rows: Iterable[Tensor], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """From the pixels' values [n, K] in order; and the map that is 1 where all are finite."""
        values = torch.cat([each.to(dtype) for each in rows])
        finite = values.sum(1, keepdim=True).isfinite()
        return self.placed(values.masked_fill_(~finite, 0)), self.placed(finite.to(dtype))[0]

    def spectra(self) -> Tensor:
        """The cube [H + 2, W + 1, B], in new memory."""
        blocks = self._blocks
        like = torch.empty(0, dtype=blocks.dtype, device=blocks.device)
        whole, top = new_output(like, (*self.shape, blocks.bands)), 1
        whole[:: len(whole) - 1], whole[:, self._size[1] :] = 0, 0
        for block in blocks:
            rows = block.detach().unflatten(0, (-1, self._size[1]))
            whole[top : top + len(rows), : self._size[1]], top = rows, top + len(rows)
        return whole

    def placed(self, values: Tensor) -> Tensor:
        """The maps of values [N, K]."""
        maps = values.new_zeros(values.shape[1], *self.shape)
        self.inner(maps).copy_(values.T.unflatten(1, self._size))
        return maps

    def inner(self, maps: Tensor) -> Tensor:
        return maps[..., 1:-1, : self._size[1]]

    def rows(self, maps: Tensor) -> Tensor:
        """The inverse of `placed`."""
        return self.inner(maps).permute(1, 2, 0).reshape(-1, len(maps))

    def answer(self, maps: Tensor, usable: Tensor) -> Tensor:
        """[..., K] in the cube's shape and precision, NaN where a pixel is not usable."""
        return self._blocks.gathered([self.rows(maps.where(usable != 0, torch.nan))])
