"""The two steps of synthesising abundance maps from an example; csrc/math/layout.h has the method."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

REACH = 3
RING = 4
JUMPS = 4
AXIS_BITS = 10
WHOLE = 1 << 15
WINDOW = (2, 3, 4, 4, 4, 3, 2)
MAX_SIDE = 512
MAX_VIEWS = 64
MAX_UNIT = 1 << 26
_MAX_GRID = 1 << 20


class Level(NamedTuple):
    """The int32 tables of one level, for all views but the shares, which are for every fourth."""

    shares: Tensor
    looks: Tensor
    costs: Tensor
    starts: Tensor
    jumps: Tensor  # empty for none


def _atlas(shares: Tensor) -> dict[str, Any]:
    checks.shape("shares", shares, "views", "side", "side", "materials")
    views, side, _, materials = shares.shape
    native.check_optional("shares", shares, torch.int32, views, side, side, materials)
    return {
        "views": checks.integer("the number of views", 4 * views, 4, MAX_VIEWS),
        "side": checks.integer("a view's side", side, 1, MAX_SIDE),
        "materials": checks.integer("the number of materials", materials, 1, checks.MAX_MATERIALS),
    }


def _check_window(
    what: str, grid: Sequence[int], corner: Sequence[int], size: Sequence[int], margin: int
) -> None:
    if len(corner) != 2 or len(size) != 2:
        raise ValueError("corner and size must be two numbers each")
    for length, start, own in zip(grid, corner, size, strict=True):
        if not (start >= margin and 0 <= own <= _MAX_GRID and start + own + margin <= length):
            raise ValueError(f"{list(size)} cells from {list(corner)} do not lie inside {what}")


def _check_refine(
    tables: Sequence[Tensor],
    parents: Tensor | None,
    choices: Tensor | None,
    scenes: Tensor,
    seed: int,
    level: int,
    passes: int,
    corner: Sequence[int],
    size: Sequence[int],
    wanted: Tensor | None,
    steering: Sequence[int],
) -> dict[str, Any]:
    if len(tables) != len(Level._fields):
        raise ValueError(f"tables must be {', '.join(Level._fields)}")
    own = Level(*tables)
    atlas = _atlas(own.shares)
    views, side, materials = atlas.values()
    native.check_optional("looks", own.looks, torch.int32, views, side + 2 * RING, side + 2 * RING)
    native.check_optional("costs", own.costs, torch.int32, views, side, side)
    native.check_optional("starts", own.starts, torch.int32, "groups", materials, "starts")
    checks.integer("the number of starts", own.starts.numel(), 1, 2**24)
    if own.jumps.numel():
        native.check_optional("jumps", own.jumps, torch.int32, views, side, side, JUMPS)
    native.check_scenes(scenes, "scenes", seed)
    native.check_optional("parents", parents, torch.int32, scenes.shape[0], "rows", "columns")
    native.check_optional("choices", choices, torch.float32, scenes.shape[0])
    doubled = [_MAX_GRID] * 2 if parents is None else [2 * each for each in parents.shape[1:]]
    _check_window("the doubled parents", doubled, corner, size, 0)
    checks.integer("a grid's side", min(size), 2 * RING + 1)
    checks.integer("level", level, 0, 15)
    checks.integer("passes", passes, 1, 62)
    if len(steering) != 3:
        raise ValueError("steering must be the unit, and the gains for the past and the present")
    for each, most in zip(steering, (MAX_UNIT, 256, 256), strict=True):
        checks.integer("steering", each, 0, most)
    native.check_optional("wanted", wanted, torch.int64, scenes.shape[0], materials)
    return atlas


def _refine(
    tables: Sequence[Tensor],
    parents: Tensor | None,
    choices: Tensor | None,
    scenes: Tensor,
    seed: int,
    level: int,
    passes: int,
    corner: Sequence[int],
    size: Sequence[int],
    wanted: Tensor | None,
    steering: Sequence[int],
) -> Tensor:
    atlas = _check_refine(
        tables, parents, choices, scenes, seed, level, passes, corner, size, wanted, steering
    )
    own, count = Level(*(table.contiguous() for table in tables)), len(scenes)
    grids = new_output(scenes, (2, 2, count, *size), torch.int32)
    if count:
        native.launch(
            "refine_layout",
            **own._asdict() | {"jumps": own.jumps if own.jumps.numel() else None},
            **atlas,
            parents=native.contiguous(parents),
            choices=native.contiguous(choices),
            scenes=scenes.contiguous(),
            grids=grids,
            count=count,
            rows=size[0],
            columns=size[1],
            parent_rows=0 if parents is None else parents.shape[1],
            parent_columns=0 if parents is None else parents.shape[2],
            groups=len(own.starts),
            start_count=own.starts.shape[2],
            top=corner[0],
            left=corner[1],
            level=level,
            passes=passes,
            seed=seed,
            wanted=native.contiguous(wanted),
            tallies=None if wanted is None else wanted.new_zeros(passes, *wanted.shape),
            **dict(zip(("unit", "past", "present"), steering, strict=True)),
        )
    return grids[0, 0]


def _fake_refine(*arguments: Any) -> Tensor:
    _check_refine(*arguments)
    scenes, size = arguments[3], arguments[8]
    return scenes.new_empty(scenes.shape[0], *size, dtype=torch.int32)


def _check_paint(
    shares: Tensor, places: Tensor, gains: Tensor, corner: Sequence[int], size: Sequence[int]
) -> dict[str, Any]:
    atlas = _atlas(shares)
    native.check_optional("places", places, torch.int32, "scenes", "rows", "columns")
    native.check_optional("gains", gains, torch.float32, places.shape[0], "materials")
    checks.integer("the number of gains", gains.shape[1], 1, atlas["materials"])
    _check_window("the places", places.shape[1:], corner, size, 1)
    return atlas


def _paint(
    shares: Tensor, places: Tensor, gains: Tensor, corner: Sequence[int], size: Sequence[int]
) -> Tensor:
    atlas = _check_paint(shares, places, gains, corner, size)
    out = new_output(gains, (len(places), *size, gains.shape[1]))
    if out.numel():
        native.launch(
            "paint_layout",
            shares=shares.contiguous(),
            **atlas,
            places=places.contiguous(),
            gains=gains.contiguous(),
            out=out,
            count=len(out),
            rows=places.shape[1],
            columns=places.shape[2],
            height=size[0],
            width=size[1],
            kept=gains.shape[1],
            top=corner[0],
            left=corner[1],
        )
    return out


def _fake_paint(
    shares: Tensor, places: Tensor, gains: Tensor, corner: Sequence[int], size: Sequence[int]
) -> Tensor:
    _check_paint(shares, places, gains, corner, size)
    return gains.new_empty(places.shape[0], *size, gains.shape[1])


# Gives the places [N, *size] of the grid at `corner` of the doubled parents. `steering` is
# the unit, and the gains for the past and the present.
refine_layout = define(
    "refine_layout(Tensor[] tables, Tensor? parents, Tensor? choices, Tensor scenes, SymInt seed, "
    "int level, int passes, SymInt[] corner, SymInt[] size, Tensor? wanted, int[] steering) -> Tensor",
    _refine,
    _fake_refine,
)

# Gives the abundances [N, *size, R] from `corner` of the places, for gains [N, R].
paint_layout = define(
    "paint_layout(Tensor shares, Tensor places, Tensor gains, SymInt[] corner, SymInt[] size) -> Tensor",
    _paint,
    _fake_paint,
)
