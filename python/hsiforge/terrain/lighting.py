"""Local angles and cast shadows on an elevation model.

Only operations that torch rounds alike at every position are used (so no atan2 or lerp), because
a scene must not depend on its batch or the thread count.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind
from hsiforge.hapke.parameters import Geometry
from hsiforge.ops.horizon import horizon

GRAZING = 89.99  # degrees; float32 cannot tell steeper angles from 90


def illuminate(
    elevation: ArrayLike,
    spacing: float | Sequence[float] = 1.0,
    sun: Sequence[float] = (30.0, 0.0),
    view: Sequence[float] = (0.0, 0.0),
) -> tuple[Geometry, Any]:
    """Each pixel's geometry on elevations [..., H, W], and a mask of those both lit and seen.

    `spacing` is the distance between pixels, or between rows and between columns, in the unit of
    the elevations. `sun` and `view` are each a zenith angle and an azimuth in degrees, clockwise
    from the top of the image. Pixels beside a NaN elevation are NaN and masked.
    """
    (heights,) = as_floats(elevation=elevation)
    *angles, mask = Lighting(heights, spacing, sun, view).rows(slice(None))
    return Geometry(*(in_kind(angle, elevation) for angle in angles)), in_kind(mask, elevation)


class Lighting:
    """`illuminate`, for any rows. Only the heights and the cast shadows are held whole."""

    def __init__(
        self,
        heights: Tensor,
        spacing: float | Sequence[float],
        sun: Sequence[float],
        view: Sequence[float],
    ) -> None:
        if heights.ndim < 2:
            raise ValueError(f"elevation must be [..., height, width], not {list(heights.shape)}")
        steps = tuple(spacing) if isinstance(spacing, Sequence) else (spacing, spacing)
        self._steps = dy, dx = [checks.number("spacing", step, 1e-12, 1e12) for step in steps]
        self._heights, self._rays = heights, (_direction("sun", sun), _direction("view", view))
        self._hidden = torch.zeros(heights.shape, dtype=torch.bool, device=heights.device)
        for down, right, up in self._rays:
            if up < 1:
                self._hidden |= _hidden(heights, down / dy, right / dx, up)

    def rows(self, span: slice) -> list[Tensor]:
        """Incidence, emergence and azimuth, and the mask."""
        top, bottom, _ = span.indices(self._heights.shape[-2])
        above = min(top, 1)  # a slope needs the rows on either side
        heights = self._heights[..., top - above : bottom + 1, :]
        slopes = (
            torch.gradient(heights, spacing=step, dim=dim)[0]
            if heights.shape[dim] > 1
            else heights * 0
            for step, dim in zip(self._steps, (-2, -1), strict=True)
        )
        slope_y, slope_x, heights = (
            each[..., above : above + bottom - top, :] for each in (*slopes, heights)
        )
        length = (slope_y * slope_y + slope_x * slope_x + (heights * 0 + 1)).sqrt()
        normal = -slope_y / length, -slope_x / length, 1 / length
        (cos_i, across_s), (cos_e, across_v) = (_against(normal, ray) for ray in self._rays)
        incidence = _angle(_dot(across_s, across_s).sqrt(), cos_i)
        emergence = _angle(_dot(across_v, across_v).sqrt(), cos_e)
        azimuth = _angle(_dot(normal, _cross(*self._rays)).abs(), _dot(across_s, across_v))
        mask = (incidence < GRAZING) & (emergence < GRAZING) & ~self._hidden[..., span, :]
        return [incidence, emergence, azimuth, mask]


def _direction(name: str, angles: Sequence[float]) -> tuple[float, float, float]:
    """The unit vector along rows, along columns and upwards."""
    if not isinstance(angles, Sequence) or len(angles) != 2:
        raise ValueError(f"{name} must be (zenith angle, azimuth), not {angles!r}")
    zenith = math.radians(checks.number(f"{name}'s zenith angle", angles[0], 0, GRAZING))
    azimuth = math.radians(checks.number(f"{name}'s azimuth", angles[1], -720, 720))
    return (
        -math.sin(zenith) * math.cos(azimuth),
        math.sin(zenith) * math.sin(azimuth),
        math.cos(zenith),
    )


def _dot(a: Sequence[Any], b: Sequence[Any]) -> Tensor:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    return [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]


def _against(normal: Sequence[Tensor], ray: Sequence[float]) -> tuple[Tensor, list[Tensor]]:
    return _dot(normal, ray), _cross(normal, ray)


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """In [0, 180], from a sine that is not negative; 0 where both vanish."""
    acute = (sine / cosine.abs().clamp(min=1e-30)).atan().rad2deg()
    return torch.where(cosine < 0, 180 - acute, acute)


def _hidden(heights: Tensor, down: float, right: float, up: float) -> Tensor:
    """Where the ray (down, right, up), in pixels and elevation, runs into the terrain."""
    if abs(right) > abs(down):
        return _hidden(heights.mT, right, down, up).mT
    # Turned over so that the ray goes up and to the left, at most one column a row. In heights as
    # seen along it, a pixel is hidden by anything before it that is higher.
    turned = [dim for dim, step in ((-2, down), (-1, right)) if step > 0]
    rows = torch.arange(heights.shape[-2], dtype=torch.float64, device=heights.device)[:, None]
    levels = heights.detach().flip(turned).contiguous()
    levels = levels.add_((rows * (up / abs(down))).to(levels.dtype)).view(-1, *levels.shape[-2:])
    floors = levels.nan_to_num(math.inf).amin((1, 2)) - 1
    return (horizon(levels, floors, abs(right / down)) > levels).view(heights.shape).flip(turned)
