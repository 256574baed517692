"""Local angles and cast shadows on an elevation model.

Only operations that torch rounds alike at every position are used (so no atan2 or lerp), because
a scene must not depend on its batch or the thread count.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind, on_device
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
    if heights.ndim < 2:
        raise ValueError(f"elevation must be [..., height, width], not {list(heights.shape)}")
    maps = heights.reshape(heights.shape[:-2].numel(), *heights.shape[-2:])
    facets = Lighting(maps, [spacing], [sun], [view]).rows(slice(None))
    *angles, mask = (each.reshape(heights.shape) for each in (*facets.angles, facets.lit))
    return Geometry(*(in_kind(angle, elevation) for angle in angles)), in_kind(mask, elevation)


class Facets(NamedTuple):
    """Maps [N, rows, W] of the ground as the Sun and the sensor see it."""

    angles: tuple[Tensor, Tensor, Tensor]  # incidence, emergence and azimuth
    sunlit: Tensor
    seen: Tensor
    cos_incidence: Tensor
    cos_slope: Tensor

    @property
    def lit(self) -> Tensor:
        return self.sunlit & self.seen


class Lighting:
    """`illuminate`, for any rows of maps [N, H, W]. Only the heights and the cast shadows are held
    whole. There is one spacing, Sun and view for all maps, or one for each."""

    def __init__(
        self,
        heights: Tensor,
        spacings: Sequence[float | Sequence[float]],
        suns: Sequence[Sequence[float]],
        views: Sequence[Sequence[float]],
    ) -> None:
        self._heights = heights
        steps = [_steps(spacing) for spacing in spacings]
        rays = (
            [_direction("sun", sun) for sun in suns],
            [_direction("view", view) for view in views],
        )
        self._hidden = [_hidden(heights, steps, each) for each in rays]
        self._steps = None if set(steps) == {(1, 1)} else self._each(steps)
        self._rays = [self._each(each) for each in rays]
        self._normal_to_rays = self._each([_cross(*pair) for pair in _paired(*rays)])

    def rows(self, span: slice) -> Facets:
        top, bottom, _ = span.indices(self._heights.shape[1])
        above = min(top, 1)  # a slope needs the rows on either side
        heights = self._heights[:, top - above : bottom + 1]
        slopes = [
            torch.gradient(heights, dim=dim)[0] if heights.shape[dim] > 1 else heights * 0
            for dim in (1, 2)
        ]
        if self._steps is not None:
            slopes = [slope / step for slope, step in zip(slopes, self._steps, strict=True)]
        slope_y, slope_x, heights = (
            each[:, above : above + bottom - top] for each in (*slopes, heights)
        )
        length = (slope_y * slope_y + slope_x * slope_x + (heights * 0 + 1)).sqrt()
        normal = -slope_y / length, -slope_x / length, 1 / length
        (cos_i, across_s), (cos_e, across_v) = (_against(normal, ray) for ray in self._rays)
        incidence = _angle(_dot(across_s, across_s).sqrt(), cos_i)
        emergence = _angle(_dot(across_v, across_v).sqrt(), cos_e)
        azimuth = _angle(_dot(normal, self._normal_to_rays).abs(), _dot(across_s, across_v))
        sunlit, seen = (
            angle < GRAZING if hidden is None else (angle < GRAZING) & ~hidden[:, span]
            for angle, hidden in zip((incidence, emergence), self._hidden, strict=True)
        )
        return Facets((incidence, emergence, azimuth), sunlit, seen, cos_i, normal[2])

    def _each(self, vectors: Sequence[Sequence[float]]) -> Sequence[Tensor]:
        """Their components, each [N or 1, 1, 1]."""
        table = on_device(vectors, self._heights.dtype, self._heights.device)
        return table[..., None, None].unbind(1)


def _steps(spacing: float | Sequence[float]) -> tuple[float, float]:
    steps = tuple(spacing) if isinstance(spacing, Sequence) else (spacing, spacing)
    dy, dx = (checks.number("spacing", step, 1e-12, 1e12) for step in steps)
    return dy, dx


def _paired(first: Sequence[Any], second: Sequence[Any]) -> list[tuple[Any, Any]]:
    """A list of one stands for all."""
    return [
        (first[at % len(first)], second[at % len(second)])
        for at in range(max(len(first), len(second)))
    ]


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


def _against(normal: Sequence[Tensor], ray: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    return _dot(normal, ray), _cross(normal, ray)


def _angle(sine: Tensor, cosine: Tensor) -> Tensor:
    """In [0, 180], from a sine that is not negative; 0 where both vanish."""
    acute = (sine / cosine.abs().clamp(min=1e-30)).atan().rad2deg()
    return torch.where(cosine < 0, 180 - acute, acute)


def _hidden(
    heights: Tensor, steps: Sequence[Sequence[float]], rays: Sequence[Sequence[float]]
) -> Tensor | None:
    """Where each map's ray runs into the terrain; None if all go straight up."""
    ways: dict[tuple[bool, bool, bool], list[tuple[int, float, float]]] = {}
    for at, ((dy, dx), (down, right, up)) in enumerate(pairs := _paired(steps, rays)):
        if up < 1:
            across = abs(right / dx) > abs(down / dy)
            along, aside = (right / dx, down / dy) if across else (down / dy, right / dx)
            own = at, up / abs(along), abs(aside / along)
            ways.setdefault((across, along > 0, aside > 0), []).append(own)
    hidden = None
    for way, members in ways.items():
        places, climbs, drifts = zip(*members, strict=True)
        if len(places) == len(pairs):
            return _hidden_one_way(heights.detach(), *way, climbs, drifts)
        chosen = on_device(places, torch.int64, heights.device)
        hidden = torch.zeros_like(heights, dtype=torch.bool) if hidden is None else hidden
        hidden[chosen] = _hidden_one_way(heights.detach()[chosen], *way, climbs, drifts)
    return hidden


def _hidden_one_way(
    heights: Tensor,
    across: bool,
    down: bool,
    right: bool,
    climbs: Sequence[float],
    drifts: Sequence[float],
) -> Tensor:
    # Turned over so that the ray goes up and to the left, at most one column a row. In heights as
    # seen along it, a pixel is hidden by anything before it that is higher.
    turned, device = [dim for dim, flipped in ((1, down), (2, right)) if flipped], heights.device
    levels = (heights.mT if across else heights).flip(turned).contiguous()
    rows = torch.arange(levels.shape[1], dtype=torch.float64, device=device)[:, None]
    levels.add_((rows * on_device(climbs, torch.float64, device)[:, None, None]).to(levels.dtype))
    floors = levels.nan_to_num(math.inf).amin((1, 2)) - 1
    own = on_device(drifts, torch.float64, device) if len(drifts) > 1 else None
    hidden = (horizon(levels, floors, max(drifts), own) > levels).flip(turned)
    return hidden.mT if across else hidden
