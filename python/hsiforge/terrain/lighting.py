"""Local angles and cast shadows on an elevation model."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, in_kind, on_device
from hsiforge.hapke.parameters import Geometry
from hsiforge.ops.facets import GRAZING, facets
from hsiforge.ops.shadows import shadows

_SPACINGS = 1e-12, 1e12


def illuminate(
    elevation: ArrayLike,
    spacing: ArrayLike = 1.0,
    sun: ArrayLike = (30.0, 0.0),
    view: ArrayLike = (0.0, 0.0),
) -> tuple[Geometry, Array]:
    """Each pixel's geometry on elevations [..., H, W], and a mask [..., H, W] of those both lit and seen.

    `spacing` is the distance between pixels in the unit of the elevations: one number, two for
    between rows and between columns, or those two for each row [H, 2] as `io.read_elevation` gives
    them. `sun` and `view` are each a zenith angle and an azimuth in degrees, clockwise from the top
    of the image. Pixels beside a NaN elevation are NaN and masked. The angles have first derivatives
    by the elevations.
    """
    (heights,) = as_floats(elevation=elevation)
    if heights.ndim < 2:
        raise ValueError(f"elevation must be [..., height, width], not {list(heights.shape)}")
    maps = heights.reshape(heights.shape[:-2].numel(), *heights.shape[-2:])
    rays = on_device(
        [(_direction("sun", sun), _direction("view", view))], torch.float64, maps.device
    )
    steps = _steps(spacing, maps)
    hidden = shadows(maps.detach(), rays, steps)
    angles, flags, _ = facets(maps, rays, steps, hidden, len(maps), 0, maps.shape[1], False)
    *each, lit = (
        in_kind(own.reshape(heights.shape), elevation)
        for own in (angles[0], angles[1], angles[2], flags[0])
    )
    return Geometry(*each), lit


@lru_cache(maxsize=4096)
def rays_to(*angles: float) -> tuple[tuple[float, float, float], ...]:
    """The Sun and the sensor, from each one's zenith angle and azimuth, as the kernels take them."""
    return _direction("sun", angles[:2]), _direction("view", angles[2:])


def _steps(spacing: Any, maps: Tensor) -> Tensor:
    """[1, H or 1, 2]"""
    if isinstance(spacing, Tensor) or np.ndim(spacing) > 1:
        spacing = as_tensor("spacing", spacing).detach().cpu().numpy()
    if (shape := np.shape(spacing)) not in ((), (2,), (maps.shape[1], 2)):
        raise ValueError(
            f"spacing must be one number, two, or two for each of the {maps.shape[1]} rows, "
            f"not {list(shape)}"
        )
    steps = np.asarray(spacing)
    for step in steps.ravel().tolist():
        checks.number("spacing", step, *_SPACINGS)
    return on_device((steps * np.ones(2)).reshape(1, -1, 2), torch.float64, maps.device)


def _direction(name: str, angles: Any) -> tuple[float, float, float]:
    """The unit vector along rows, along columns and upwards."""
    angles = angles.tolist() if isinstance(angles, Tensor | np.ndarray) else angles
    if not isinstance(angles, Sequence) or len(angles) != 2:
        raise ValueError(f"{name} must be (zenith angle, azimuth), not {angles!r}")
    zenith = math.radians(checks.number(f"{name}'s zenith angle", angles[0], 0, GRAZING))
    azimuth = math.radians(checks.number(f"{name}'s azimuth", angles[1], -720, 720))
    return (
        -math.sin(zenith) * math.cos(azimuth),
        math.sin(zenith) * math.sin(azimuth),
        math.cos(zenith),
    )
