"""How a real scene's materials are arranged, and new abundance maps arranged like them.

csrc/math/layout.h has the method.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Values, on_device
from hsiforge.gan.parts import Tensors, check_tensors, prefixed, under
from hsiforge.ops import draw
from hsiforge.ops import layout as op
from hsiforge.ops.layout import AXIS_BITS, JUMPS, RING, WHOLE

MOST_LEVELS = 5
FEATURE_SIZES = (0.25, 16.0)
UNUSABLE = 1 << 29  # the cost of a place outside the example
_MARGIN = RING + 2  # cells around those that are needed; the two nearest move
# The two coarsest levels are always steered, and so need grids large enough to hold the proportions.
_LEAST_GRIDS = (2 * RING + 8, 2 * RING + 14)
_TOP_STEERING = (6, 24)  # gently, or whole lakes would come and go with each pass
_FINER_STEERING = (24, 96)
_STARTS = 4096  # for each material
_FEWEST_STEERED = 8192  # pixels; a smaller map is left to differ, as a crop of a scene would
_GAIN = 0.1  # the most by which a scene favours a material, so that no pixel is an exact copy

Levels = list[tuple[list[Tensor], int, int]]  # each one's tables, unit and passes

# They can be large, so they go when their layout does.
_PREPARED: "WeakKeyDictionary[Layout, dict[torch.device, Levels]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Layout:
    """Views of the example, each turned another way, at levels that halve in size."""

    shares: (
        Tensor  # [V, S, S, columns] int16, out of WHOLE; a column past the materials is the rest
    )
    looks: Sequence[Tensor]  # each level's [V, S + 2 RING, S + 2 RING, 4] uint8
    costs: Sequence[Tensor]  # each level's [V, S, S] int32
    jumps: Sequence[Tensor]  # from level 1 on, [V, S, S, JUMPS] int32
    units: Tensor  # [levels] int64: a typical cost
    passes: Tensor  # [levels] int64
    groups: Tensor  # [] int64: into how many runs the views fall, of which each map uses one
    proportions: Tensor  # [R], in the example

    def __post_init__(self) -> None:
        checks.shape("shares", self.shares, "views", "side", "side", "materials")
        views, side, _, columns = self.shares.shape
        checks.integer("the number of views", views, 1, op.MAX_VIEWS // 4)
        checks.integer("the number of levels", len(self.looks), 2, MOST_LEVELS)
        if not 0 < side <= op.MAX_SIDE or side % (1 << self.top):
            raise ValueError(f"a layout cannot have views of side {side}")
        shapes: dict[str, Sequence[int | str]] = {
            "shares": [
                views,
                side,
                side,
                checks.integer("columns", columns, 1, checks.MAX_MATERIALS),
            ],
            "units": [len(self.looks)],
            "passes": [len(self.looks)],
            "groups": [],
            "proportions": [columns - (self.proportions.shape != (columns,))],
        }
        for level in range(len(self.looks)):
            own = side >> level
            shapes[f"looks{level}"] = [views, own + 2 * RING, own + 2 * RING, 4]
            shapes[f"costs{level}"] = [views, own, own]
            shapes[f"jumps{level}"] = [views, own, own, JUMPS]
        check_tensors(self._tensors(), shapes)
        if int(self.groups) not in (1, views):
            raise ValueError(f"{views} views cannot form {int(self.groups)} groups")
        usable = (self.costs[-1] < UNUSABLE).reshape(int(self.groups), -1).any(1)
        if not (usable.all() and (self.proportions > 0).all()):
            raise ValueError("a layout needs a usable place, and some of each material")

    @property
    def materials(self) -> int:
        return len(self.proportions)

    @property
    def top(self) -> int:
        """The coarsest level."""
        return len(self.looks) - 1

    def subset(self, kept: list[int]) -> Self:
        columns = [self.shares[..., kept]]
        if rest := [at for at in range(self.shares.shape[-1]) if at not in kept]:
            columns.append(self.shares[..., rest].sum(-1, keepdim=True).clamp(max=WHOLE - 1))
        shares = torch.cat(columns, -1).to(self.shares.dtype)
        return replace(self, shares=shares, proportions=self.proportions[kept])

    def stored(self) -> dict[str, Tensor]:
        return prefixed("layout", self._tensors())

    @classmethod
    def restored(cls, tensors: Tensors) -> Self | None:
        if not (own := under("layout", tensors)):
            return None
        levels = range(len(own["units"]))
        return cls(
            own["shares"],
            [own[f"looks{level}"] for level in levels],
            [own[f"costs{level}"] for level in levels],
            [own[f"jumps{level}"] for level in levels[1:]],
            own["units"],
            own["passes"],
            own["groups"],
            own["proportions"],
        )

    def levels(
        self,
        scenes: Tensor,
        seed: int,
        size: Sequence[int],
        wanted: Tensor,
        choices: Tensor,
        all_steered: bool,
    ) -> Iterator[Tensor]:
        """The places of each level from the top down to 1, with their margins."""
        places = None
        for depth, level in enumerate(range(self.top, 0, -1)):
            tables, unit, passes = _levels(self, scenes.device)[level]
            least = _LEAST_GRIDS[depth] if depth < len(_LEAST_GRIDS) else 0
            where = (
                [_MARGIN if depth else 0] * 2,
                [max(_cells(side, level), least) for side in size],
            )
            gains = _FINER_STEERING if depth else _TOP_STEERING
            steering = wanted if all_steered or least else None, [unit, *gains]
            inputs = tables, places, None if depth else choices, scenes, seed
            yield (places := op.refine_layout(*inputs, level, passes, *where, *steering))

    def wanted(self, proportions: Sequence[float] | None = None) -> Values:
        """[columns] out of WHOLE, for a weight of each material; by default the example's."""
        own = self.proportions.tolist() if proportions is None else proportions
        row = np.zeros(self.shares.shape[-1], np.int64)
        row[: self.materials] = np.ceil(np.divide(own, math.fsum(own)) * WHOLE)
        return row

    def plan(self, scenes: Tensor, seed: int, size: Sequence[int], wanted: Tensor | None) -> "Plan":
        """All that needs the whole of maps of that size. There is a row of `wanted` for each."""
        draws = draw.uniform(scenes, seed, draw.Stream.LAYOUT, 1 + self.materials)
        gains = draws[:, 1:].mul(2 * _GAIN).add_(1 - _GAIN)
        if wanted is None:
            wanted = on_device(np.tile(self.wanted(), (len(scenes), 1)), torch.int64, scenes.device)
        else:
            gains *= wanted[:, : self.materials] > 0
        *_, parents = self.levels(
            scenes, seed, size, wanted, draws[:, 0], math.prod(size) >= _FEWEST_STEERED
        )
        return Plan(self, scenes, seed, size, parents, gains)

    def _tensors(self) -> dict[str, Tensor]:
        tensors = {
            name: getattr(self, name)
            for name in ("shares", "units", "passes", "groups", "proportions")
        }
        for name, first in ("looks", 0), ("costs", 0), ("jumps", 1):
            tensors |= {f"{name}{at}": own for at, own in enumerate(getattr(self, name), first)}
        return tensors


class Plan(NamedTuple):
    """Maps as far as level 1, from which any of their rows can be made."""

    layout: Layout
    scenes: Tensor
    seed: int
    size: Sequence[int]
    parents: Tensor
    gains: Tensor

    def maps(self, rows: range) -> Tensor:
        """[N, rows, W, R]"""
        tables, _, passes = _levels(self.layout, self.scenes.device)[0]
        # Beyond this, nothing reaches the rows through the passes and the painting.
        halo = 1 + RING + op.REACH * (passes - 1)
        height, width = (_cells(side, 0) for side in self.size)
        first, last = max(0, _MARGIN + rows.start - halo), min(height, _MARGIN + rows.stop + halo)
        where = [_MARGIN + first, _MARGIN], [last - first, width]
        places = op.refine_layout(
            tables,
            self.parents,
            None,
            self.scenes,
            self.seed,
            0,
            passes,
            *where,
            None,
            [0] * 3,
        )
        window = [_MARGIN + rows.start - first, _MARGIN], [len(rows), self.size[1]]
        return op.paint_layout(tables[0], places, self.gains, *window)


def inner(places: Tensor) -> Tensor:
    """A level's places without their margins."""
    return places[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def place_codes(views: int, side: int) -> Tensor:
    """[views, side, side] int32: how the kernels name each place."""
    view, axis = (torch.arange(count, dtype=torch.int32) for count in (views, side))
    return _place_code(view[:, None, None], axis[:, None], axis)


def _place_code(view: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return (view << AXIS_BITS | y) << AXIS_BITS | x


def place_parts(codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The view, y and x."""
    mask = (1 << AXIS_BITS) - 1
    return codes >> 2 * AXIS_BITS, codes >> AXIS_BITS & mask, codes & mask


def with_turns(table: Tensor) -> Tensor:
    """Views [V, S, S, ...] as [4 V, S, S, ...]."""
    return torch.stack([table.rot90(turns, (1, 2)) for turns in range(4)], 1).flatten(0, 1)


def _cells(side: int, level: int) -> int:
    return -(-side >> level) + 2 * _MARGIN


def _turned_jumps(jumps: Tensor) -> Tensor:
    """A place that is turned looks like its jumps turned alike."""
    (view, y, x), last, turned = place_parts(jumps), jumps.shape[1] - 1, []
    for turns in range(4):
        code = _place_code(view & ~3 | view + turns & 3, y, x)
        turned.append(code.rot90(turns, (1, 2)))
        y, x = last - x, y
    return torch.stack(turned, 1).flatten(0, 1)


def _starts(shares: Tensor, usable: Tensor, groups: int) -> Tensor:
    """[groups, columns, _STARTS]: places, each as often as its share of that column says."""
    codes = place_codes(*usable.shape[:2]).view(groups, -1)
    weights = ((with_turns(shares) + 1) * usable[..., None]).reshape(*codes.shape, -1)
    ends = weights.mT.cumsum(2).contiguous()
    marks = (2 * torch.arange(_STARTS) + 1) * ends[..., -1:] // (2 * _STARTS)
    return codes.gather(1, torch.searchsorted(ends, marks, right=True).flatten(1)).view(marks.shape)


def _levels(layout: Layout, device: torch.device) -> Levels:
    if device not in (own := _PREPARED.setdefault(layout, {})):
        own[device] = _prepared(layout, device)
    return own[device]


def _prepared(layout: Layout, device: torch.device) -> Levels:
    """Made with integers alone, so that every machine has the same."""
    levels, shares = [], layout.shares.int().clamp(min=0)
    for level, (looks, costs) in enumerate(zip(layout.looks, layout.costs, strict=True)):
        if level:
            pairs = shares[:, ::2] + shares[:, 1::2]
            shares = (pairs[:, :, ::2] + pairs[:, :, 1::2] + 2) // 4
        channels = (looks.to(torch.uint8) & 127).contiguous().view(torch.int32)[..., 0]
        costs = with_turns(costs.int())
        unused = costs.new_zeros(1, shares.shape[-1], 1)
        starts = (
            _starts(shares, costs < UNUSABLE, int(layout.groups)) if level == layout.top else unused
        )
        jumps = _turned_jumps(layout.jumps[level - 1].int()) if level else costs.new_zeros(0)
        tables = op.Level(shares, with_turns(channels), costs, starts, jumps)
        numbers = int(layout.units[level]), int(layout.passes[level])
        levels.append(([table.contiguous().to(device) for table in tables], *numbers))
    return levels
