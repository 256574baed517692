"""Elevation models under the Sun and a sensor, as the ops of shadows and facets take them.

`heights` are [N, H, W]. `rays` [N, 2, 3] are unit vectors to the Sun and to the sensor: along rows,
along columns and up. `steps` [N, H, 2] are the distances between rows and between columns, or None for
1. Each N, and the H of `steps`, may also be 1.
"""

from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native


def checked_count(heights: Tensor, rays: Tensor, steps: Tensor | None, *more: int) -> int:
    """N, which the `more` lengths must fit too."""
    native.check_dtype(heights=heights)
    checks.shape("heights", heights, "maps", "height", "width")
    native.check_optional("rays", rays, torch.float64, "maps", 2, 3)
    native.check_optional("steps", steps, torch.float64, "maps", "rows", 2)
    lengths = [heights.shape[0], rays.shape[0], *more]
    if steps is not None:
        lengths.append(steps.shape[0])
        if steps.shape[1] not in (1, heights.shape[1]):
            raise ValueError(f"steps are for {steps.shape[1]} rows, not {heights.shape[1]}")
    count = next((length for length in lengths if length != 1), 1)
    if any(length not in (1, count) for length in lengths):
        raise ValueError(f"the numbers of maps must be 1 or alike, not {lengths}")
    return count


def arguments(heights: Tensor, rays: Tensor, steps: Tensor | None) -> dict[str, Any]:
    return {
        "heights": heights.contiguous(),
        "rays": rays.contiguous(),
        "steps": native.contiguous(steps),
        "height_maps": len(heights),
        "ray_pairs": len(rays),
        "step_maps": 1 if steps is None else steps.shape[0],
        "step_rows": 1 if steps is None else steps.shape[1],
        "height": heights.shape[1],
        "width": heights.shape[2],
    }
