"""Synthetic elevation models, in units of the distance between pixels."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import on_device, row_spans
from hsiforge.ops import draw
from hsiforge.ops.filtered_noise import filtered_noise, torus_side
from hsiforge.ops.relief import MAX_FEATURES, bowls, relief
from hsiforge.random_fields import occurrences


@runtime.isolated
def bowl(size: int | Sequence[int], diameter: float = 0.8, depth: float = 0.15) -> Tensor:
    """A spherical bowl [H, W] in a plain: `diameter` of the shorter side across, and `depth` of its
    own diameter deep, at most 0.5 for a hemisphere."""
    sides = checks.size(size)
    shape = checks.number("diameter", diameter, 1e-3, 10), checks.number("depth", depth, 1e-4, 0.5)
    return bowls(torch.tensor([shape], dtype=torch.float64), *sides)[0]


@runtime.isolated
def fractal(
    size: int | Sequence[int],
    slope: float = 8.0,
    hurst: float = 0.8,
    craters: int = 12,
    cliffs: int = 1,
    *,
    seed: int = 0,
    scene: int = 0,
    device: str | torch.device = "cpu",
) -> Tensor:
    """Rough ground [H, W]: the heights under that scene of a recipe with `fractal` geometry.

    `slope` is the root mean square in degrees before the craters and cliffs are added. A `hurst`
    exponent near 1 is smooth and near 0 jagged.
    """
    sides, where = checks.size(size), runtime.usable_device(device)
    law = power_law(sides, checks.number("hurst", hurst, 0, 1))
    own = features(
        checks.number("slope", slope, 0, 60),
        checks.integer("craters", craters, 0, MAX_FEATURES),
        checks.integer("cliffs", cliffs, 0, MAX_FEATURES),
    )
    tables = (on_device([row], torch.float32, where) for row in (law, own))
    return fractal_scenes(draw.scene_indices(scene, 1, where), checks.seed(seed), sides, *tables)[0]


def fractal_scenes(
    scenes: Tensor, seed: int, size: tuple[int, int], laws: Tensor, settings: Tensor
) -> Tensor:
    """Heights [N, H, W], from rows of `power_law` and of `features`: each scene's, or one for all."""
    kept = (0, 1), (0, size[1])
    fields = filtered_noise(scenes, seed, int(draw.Stream.RELIEF), laws, _torus(size), *kept)
    return relief(fields, settings, scenes, seed, size[0])


def features(slope: float, craters: int, cliffs: int) -> tuple[float, int, int]:
    return math.tan(math.radians(slope)), craters, cliffs


@lru_cache(maxsize=1024)
def power_law(size: tuple[int, int], hurst: float) -> tuple[float, float]:
    """The amplitude of the longest wave that gives central differences a unit mean square slope, and
    the exponent."""
    sides, total = _torus(size), 0.0
    (fy, fx), (down, across) = (map(f, sides) for f in (np.fft.rfftfreq, occurrences))
    for rows in row_spans(len(fy), len(fx)):
        squares = np.maximum(max(sides) ** 2 * (fy[rows, None] ** 2 + fx**2), 1)
        slopes = np.sin(2 * np.pi * fy[rows, None]) ** 2 + np.sin(2 * np.pi * fx) ** 2
        total += np.einsum("y,yx,x", down[rows], squares ** (-1 - hurst) * slopes, across)
    return float(total**-0.5), hurst


def _torus(size: tuple[int, int]) -> list[int]:
    """With a margin, so that opposite edges of the map do not join."""
    return [torus_side(side + side // 4 + 4) for side in size]
