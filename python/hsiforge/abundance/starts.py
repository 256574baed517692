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
    if region_size is None:
        region_size = fitting_region_size(*keys[2:])
    region_size = checks.integer("region_size", region_size, 1, checks.MAX_SIDE)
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
    scenes: Tensor,
    seed: int,
    size: tuple[int, int],
    materials: int,
    region_size: int,
    region_sizes: Tensor | None = None,
    ends: Tensor | None = None,
) -> Tensor:
    """`region_sizes` [N] are each scene's own, of at least `region_size`. `ends` [N or 1, R - 1]
    are the running sums of the materials' shares, if those are not even."""
    most = math.prod(op.count_squares(*size, region_size))
    draws = draw.uniform(scenes, seed, draw.Stream.SITES, 3 * most)
    sites = op.voronoi_sites(draws, *size, region_size, region_sizes)
    keys = sites.view(len(scenes), most, 3)[..., 2]
    places = keys.argsort(stable=True)
    if ends is None:  # dealt like cards, from a player who changes with the scene
        torch.remainder(places + scenes[:, None], materials, out=keys)
    else:  # at even steps from a random start, so that each share is met to within a region
        start = draw.uniform(scenes, seed, draw.Stream.START, 1).double()
        own = most if region_sizes is None else (keys != op.NO_SITE).sum(1, keepdim=True)
        keys.copy_(_by_share((places + start) / own, ends))
    return op.voronoi(sites, *size, materials, region_size, region_sizes)


def noise_scenes(
    scenes: Tensor, seed: int, size: tuple[int, int], materials: int, ends: Tensor | None = None
) -> Tensor:
    maps = torch.zeros(len(scenes), *size, materials, dtype=torch.float32, device=scenes.device)
    for rows in row_spans(size[0], len(scenes) * size[1]) if maps.is_cpu else [slice(0, size[0])]:
        pixels = maps[:, rows].flatten(1, 2)
        first = rows.start * size[1]
        ranks = draw.uniform(scenes, seed, draw.Stream.START, pixels.shape[1], first=first)
        chosen = draw.below(ranks, materials) if ends is None else _by_share(ranks.double(), ends)
        pixels.scatter_(2, chosen[..., None], 1)
    return maps


def _by_share(ranks: Tensor, ends: Tensor) -> Tensor:
    """The material [N, K] in whose share of the way from 0 to 1 each rank lies."""
    return torch.searchsorted(ends.squeeze(0), ranks.contiguous(), right=True)
