"""The angles at which the Sun and the sensor see each pixel's piece of ground, and its light."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import ground, native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define, keep

GRAZING = 89.99  # degrees; float32 cannot tell steeper angles from 90
_NOTHING = dict.fromkeys(("hidden", "lit", "sunlit", "direct", "sky", "partials")) | {
    "angles": [None] * 3,
    "hidden_maps": 1,
    "grazing": GRAZING,
}


def _shape(
    heights: Tensor,
    rays: Tensor,
    steps: Tensor | None,
    hidden: Tensor,
    count: int,
    first_row: int,
    rows: int,
) -> tuple[int, int, int]:
    native.check_optional("hidden", hidden, torch.bool, "maps", 2, *heights.shape[1:])
    checks.integer("count", count, 0)
    if (found := ground.checked_count(heights, rays, steps, hidden.shape[0], count)) != count:
        raise ValueError(f"count is {count}, but there are {found} maps")
    checks.integer("first_row", first_row, 0, heights.shape[1])
    return count, checks.integer("rows", rows, 0, heights.shape[1] - first_row), heights.shape[2]


def _fake(heights: Tensor, *rest: Any) -> tuple[Tensor, Tensor, Tensor]:
    shape, shading = _shape(heights, *rest[:-1]), rest[-1]
    flags = heights.new_empty((1 + shading, *shape), dtype=torch.bool)
    return heights.new_empty(3, *shape), flags, heights.new_empty(2 * shading, *shape)


def _run(
    heights: Tensor,
    rays: Tensor,
    steps: Tensor | None,
    hidden: Tensor,
    count: int,
    first_row: int,
    rows: int,
    shading: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    shape = _shape(heights, rays, steps, hidden, count, first_row, rows)
    angles, light = (new_output(heights, (maps, *shape)) for maps in (3, 2 * shading))
    flags = heights.new_empty((1 + shading, *shape), dtype=torch.bool)
    if angles.numel():
        given = {"hidden": hidden.contiguous(), "hidden_maps": len(hidden)}
        given |= {"angles": list(angles.unbind()), "lit": flags[0]}
        if shading:
            given |= {"sunlit": flags[1], "direct": light[0], "sky": light[1]}
        native.launch(
            "facets",
            **ground.arguments(heights, rays, steps),
            **_NOTHING | given,
            count=count,
            first_row=first_row,
            rows=rows,
        )
    return angles, flags, light


def _partials_shape(heights: Tensor, rays: Tensor, steps: Tensor | None) -> tuple[int, ...]:
    return 2, 3, ground.checked_count(heights, rays, steps), *heights.shape[1:]


def _run_partials(heights: Tensor, rays: Tensor, steps: Tensor | None) -> Tensor:
    out = new_output(heights, _partials_shape(heights, rays, steps))
    if out.numel():
        native.launch(
            "facets",
            **ground.arguments(heights, rays, steps),
            **_NOTHING | {"partials": out},
            count=out.shape[2],
            first_row=0,
            rows=out.shape[3],
        )
    return out


# The angles' derivatives by the difference between a pixel's neighbours along each axis.
_partials = define(
    "facet_partials(Tensor heights, Tensor rays, Tensor? steps) -> Tensor",
    _run_partials,
    lambda heights, *rest: heights.new_empty(_partials_shape(heights, *rest)),
)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    keep(ctx, *inputs[:3])
    ctx.plain = output[0].shape[1:] == inputs[0].shape and not inputs[-1]


def _by_axis(ctx: Any) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
    """Each axis of the maps, the angles' partials, and the neighbours before and after."""
    if not ctx.plain:
        raise NotImplementedError("only the angles of whole maps have a gradient")
    heights, rays, steps = ctx.saved_tensors
    for axis, partials in enumerate(_partials(heights, rays, steps).unbind(), 1):
        places = torch.arange(side := heights.shape[axis], device=heights.device)
        yield axis, partials, (places - 1).clamp(min=0), (places + 1).clamp(max=side - 1)


def _backward(ctx: Any, upstream: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    total = torch.zeros_like(upstream[0])
    for axis, partials, before, after in _by_axis(ctx):
        own = (upstream * partials).sum(0)
        total = total.index_add(axis, after, own).index_add(axis, before, -own)
    return total, *[None] * 7


def _jvp(ctx: Any, tangent: Tensor, *_: Any) -> tuple[Tensor, None, Tensor]:
    down, across = (
        partials * (tangent.index_select(axis, after) - tangent.index_select(axis, before))
        for axis, partials, before, after in _by_axis(ctx)
    )
    return down + across, None, down[:0].clone()


# Of maps [count, rows, W]: incidence, emergence and azimuth; whether it is lit and seen; and with
# `shading`, whether it is sunlit, and the direct and the sky's light over those of level, open ground.
facets = define(
    "facets(Tensor heights, Tensor rays, Tensor? steps, Tensor hidden, SymInt count, "
    "SymInt first_row, SymInt rows, bool shading) -> (Tensor, Tensor, Tensor)",
    _run,
    _fake,
    _backward,
    _jvp,
    _setup,
)
