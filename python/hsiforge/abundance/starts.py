"""Maps of pure pixels, from which the automaton starts."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import row_spans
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
    return voronoi_scenes(*keys, region_size)[0]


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
    scenes: Tensor, seed: int, size: tuple[int, int], materials: int, region_size: int | None
) -> Tensor:
    if region_size is None:
        region_size = fitting_region_size(size, materials)
    square = checks.integer("region_size", region_size, 1, checks.MAX_SIDE)
    tops, lefts = (torch.arange(0, side, square, device=scenes.device) for side in size)
    grid = len(tops), len(lefts)
    along_y, along_x, order = draw.uniform(scenes, seed, draw.Stream.SITES, 3, *grid).unbind(1)
    rows = tops[:, None] + draw.below(along_y, (size[0] - tops).clamp(max=square)[:, None])
    columns = lefts + draw.below(along_x, (size[1] - lefts).clamp(max=square))
    # Dealt like cards, from a player who changes with the scene.
    dealt = order.flatten(1).argsort(stable=True) + scenes[:, None]
    sites = torch.stack([rows, columns, dealt.view(len(scenes), *grid) % materials], -1)
    return op.voronoi(sites, *size, materials, square)


def noise_scenes(scenes: Tensor, seed: int, size: tuple[int, int], materials: int) -> Tensor:
    pure = torch.eye(materials, dtype=torch.float32, device=scenes.device)
    maps = pure.new_empty(len(scenes), *size, materials)
    for rows in row_spans(size[0], maps[:, 0].numel()):
        shape, first = (rows.stop - rows.start, size[1]), rows.start * size[1]
        ranks = draw.uniform(scenes, seed, draw.Stream.START, *shape, first=first)
        maps[:, rows] = pure[draw.below(ranks, materials)]
    return maps
