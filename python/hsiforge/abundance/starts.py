"""Maps of pure pixels, from which the automaton starts."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import on_device, row_spans
from hsiforge.ops import draw
from hsiforge.ops import voronoi as op

USUAL_REGION = 64  # pixels across
_FEWEST_REGIONS = 2  # for each material, when the size is left open


def voronoi(
    size: int | Sequence[int],
    materials: int,
    region_size: int | None = None,
    seed: int = 0,
    *,
    scene: int = 0,
    device: str | torch.device = "cpu",
) -> Tensor:
    """A map [H, W, R] of Voronoi regions about `region_size` pixels across, each of one material.

    The materials share the regions evenly. The default size is 64, or less where each material
    would not get two regions.
    """
    keys = _keys(scene, seed, device, size, materials)
    if region_size is None:
        region_size = fitting_region_size(*keys[2:])
    return voronoi_scenes(*keys, [checks.integer("region_size", region_size, 1, checks.MAX_SIDE)])[
        0
    ]


def noise(
    size: int | Sequence[int],
    materials: int,
    seed: int = 0,
    *,
    scene: int = 0,
    device: str | torch.device = "cpu",
) -> Tensor:
    """A map [H, W, R] with a random material in each pixel."""
    return noise_scenes(*_keys(scene, seed, device, size, materials))[0]


def _keys(
    scene: int, seed: int, device: str | torch.device, size: int | Sequence[int], materials: int
) -> tuple[Tensor, int, tuple[int, int], int]:
    scenes = draw.scene_indices(scene, 1, runtime.usable_device(device))
    materials = checks.integer("materials", materials, 1, checks.MAX_MATERIALS)
    return scenes, checks.seed(seed), checks.size(size), materials


def fitting_region_size(size: tuple[int, int], materials: int) -> int:
    return max(1, min(USUAL_REGION, math.isqrt(math.prod(size) // (_FEWEST_REGIONS * materials))))


def voronoi_scenes(
    scenes: Tensor,
    seed: int,
    size: tuple[int, int],
    materials: int,
    region_sizes: Sequence[int],
    proportions: Tensor | None = None,
) -> Tensor:
    """With one region size for all scenes, or one for each. `proportions` is [N, R]."""
    small = len(region_sizes) == 1 and math.prod(size) <= 4096 * region_sizes[0] ** 2
    grid = (_kept_grid if small else _grid)(size, tuple(region_sizes), scenes.device)
    draws = draw.uniform(scenes, seed, draw.Stream.SITES, 3, math.prod(grid.shape))
    if (
        len(region_sizes) > 1
    ):  # a scene with fewer sites has its three runs of draws closer together
        cells = torch.arange(draws.shape[-1], device=scenes.device)
        runs = torch.arange(3, device=scenes.device)[:, None] * grid.sites[..., None] + cells
        draws = draws.flatten(1).gather(1, runs.flatten(1)).view(draws.shape)
        draws = draws.masked_fill((cells >= grid.sites)[:, None], 2)
    rows, columns = (grid.corners + draw.below(draws[:, :2], grid.extents)).unbind(1)
    places = draws[:, 2].argsort(stable=True)
    if proportions is None:  # dealt like cards, from a player who changes with the scene
        dealt = (places + scenes[:, None]) % materials
    else:  # at even steps from a random start, so that each share is met to within a region
        start = draw.uniform(scenes, seed, draw.Stream.START, 1)
        dealt = _by_proportion((places + start.double()) / grid.sites, proportions)
    sites = torch.stack([rows, columns, dealt], -1).view(len(scenes), *grid.shape, 3)
    return op.voronoi(sites, *size, materials, min(region_sizes), grid.squares)


class _Grid(NamedTuple):
    """The squares that each hold one site, for all scenes or for each."""

    shape: tuple[int, int]  # of the finest
    sites: Tensor  # [N, 1]
    corners: Tensor  # [N, 2, K]
    extents: Tensor  # [N, 2, K], within the map
    squares: Tensor | None


def _grid(size: tuple[int, int], squares: tuple[int, ...], device: torch.device) -> _Grid:
    grids = [(square, *(-(-side // square) for side in size)) for square in squares]
    square, down, across = on_device(grids, torch.int64, device)[..., None].unbind(1)
    _, most_down, most_across = min(grids)
    cells = torch.arange(most_down * most_across, device=device)
    corners = torch.stack([cells // across, cells % across], 1) * square[..., None]
    extents = (on_device(size, torch.int64, device)[:, None] - corners).minimum(square[..., None])
    own = square[:, 0] if len(squares) > 1 else None
    return _Grid((most_down, most_across), down * across, corners, extents, own)


_kept_grid = lru_cache(maxsize=64)(_grid)


def noise_scenes(
    scenes: Tensor,
    seed: int,
    size: tuple[int, int],
    materials: int,
    proportions: Tensor | None = None,
) -> Tensor:
    pure = torch.eye(materials, dtype=torch.float32, device=scenes.device)
    maps = pure.new_empty(len(scenes), *size, materials)
    for rows in row_spans(size[0], maps[:, 0].numel()):
        shape, first = (rows.stop - rows.start, size[1]), rows.start * size[1]
        ranks = draw.uniform(scenes, seed, draw.Stream.START, *shape, first=first)
        if proportions is None:
            maps[:, rows] = pure[draw.below(ranks, materials)]
        else:
            maps[:, rows] = pure[_by_proportion(ranks.flatten(1), proportions).view(ranks.shape)]
    return maps


def _by_proportion(ranks: Tensor, proportions: Tensor) -> Tensor:
    """The material [N, K] in whose share of the way from 0 to 1 each rank lies."""
    ends = proportions.double().cumsum(1)
    ends = (ends / ends[:, -1:])[:, :-1].contiguous()
    return torch.searchsorted(ends, ranks.double().contiguous(), right=True)
