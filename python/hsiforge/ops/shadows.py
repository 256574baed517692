"""Where the ground hides a pixel from the Sun or the sensor."""

import torch
from torch import Tensor

from hsiforge.ops import ground, native
from hsiforge.ops.registration import define

_FLOOR_PARTS = 64


def _empty(heights: Tensor, rays: Tensor, steps: Tensor | None) -> Tensor:
    count = ground.checked_count(heights, rays, steps)
    return heights.new_empty((count, 2, *heights.shape[1:]), dtype=torch.bool)


def _run(heights: Tensor, rays: Tensor, steps: Tensor | None) -> Tensor:
    hidden = _empty(heights, rays, steps)
    if hidden.numel():
        native.launch(
            "shadows",
            **ground.arguments(heights, rays, steps),
            hidden=hidden,
            floors=heights.new_empty(len(hidden), 2, _FLOOR_PARTS),
            count=len(hidden),
        )
    return hidden


# [N, 2, H, W], for each of the two rays. They are straight on the grid of the middle row's steps.
shadows = define("shadows(Tensor heights, Tensor rays, Tensor? steps) -> Tensor", _run, _empty)
