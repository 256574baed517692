"""Synthetic elevation models, in units of the distance between pixels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hsiforge import random_fields, runtime
from hsiforge.core import checks
from hsiforge.core.arrays import on_device, row_spans
from hsiforge.ops import draw

MAX_FEATURES = 1000
_CRATER_DEPTH = 0.12  # of the diameter
_CRATER_RADII = (0.03, 0.22)  # of the scene's shorter side
_CACHED_VALUES = 1 << 15
_RIM = 0.2  # of the depth


@runtime.isolated
def bowl(size: int | Sequence[int], diameter: float = 0.8, depth: float = 0.15) -> Tensor:
    """A spherical bowl [H, W] in a plain: `diameter` of the shorter side across, and `depth` of its
    own diameter deep, at most 0.5 for a hemisphere."""
    height, width = checks.size(size)
    radius = checks.number("diameter", diameter, 1e-3, 10) * min(height, width) / 2
    deepest = 2 * radius * checks.number("depth", depth, 1e-4, 0.5)
    sphere = (radius**2 + deepest**2) / (2 * deepest)
    y, x = (torch.arange(side, dtype=torch.float64) - (side - 1) / 2 for side in (height, width))
    heights = torch.empty(height, width, dtype=torch.float32)
    for rows in row_spans(height, width):
        reach = (y[rows, None] * y[rows, None] + x * x).clamp(max=radius**2)
        heights[rows] = sphere - deepest - (sphere**2 - reach).clamp(min=0).sqrt()
    return heights


def fractal_scenes(
    scenes: Tensor,
    seed: int,
    size: tuple[int, int],
    settings: Sequence[tuple[float, float, int, int]],
) -> Tensor:
    """Terrain [N, H, W], from a slope, a Hurst exponent and numbers of craters and cliffs, for all
    scenes or for each.

    The slope is the root mean square in degrees before the craters and cliffs. An exponent near 1 is
    smooth and near 0 jagged.
    """
    slopes, hursts, craters, cliffs = zip(*settings, strict=True)
    sides = tuple(random_fields.torus_side(side + side // 4 + 4) for side in size)
    spectra = [random_fields.Spectrum(sides, _power_law, (hurst,)) for hurst in hursts]
    ground, bends = random_fields.filtered_noise(
        scenes, seed, draw.Stream.RELIEF, size, 2, spectra
    ).unbind(-1)
    tangents = [math.tan(math.radians(slope)) for slope in slopes]
    heights = ground * on_device(tangents, torch.float32, scenes.device)[:, None, None]
    y, x = (torch.arange(side, dtype=torch.float32, device=scenes.device) for side in size)
    steps = _features(scenes, seed, draw.Stream.CLIFFS, cliffs)
    holes = _features(scenes, seed, draw.Stream.CRATERS, craters)
    for rows in row_spans(size[0], len(scenes) * size[1]):
        _add_cliffs(heights[:, rows], y[rows, None], x, size, steps, bends[:, rows])
        _add_craters(heights[:, rows], y[rows, None], x, size, holes)
    return heights


def _add_cliffs(
    heights: Tensor, y: Tensor, x: Tensor, size: tuple[int, int], draws: Tensor, bends: Tensor
) -> None:
    for bearing, offset, drop, present in draws:
        turn = bearing * (2 * math.pi)
        across = (y - size[0] / 2) * turn.cos() + (x - size[1] / 2) * turn.sin()
        across = across + bends * 0.7 + (offset - 0.5) * (0.6 * min(size))
        heights += (drop + 0.5) * (0.012 * min(size)) * present * (across * 0.5).tanh()


def _add_craters(
    heights: Tensor, y: Tensor, x: Tensor, size: tuple[int, int], draws: Tensor
) -> None:
    # Several at once on a small map, where the calls into torch cost more than their work.
    for some in draws.split(max(1, _CACHED_VALUES // heights.numel())) if len(draws) else ():
        row, column, rank, present = some.unbind(1)
        # Twice as wide is a quarter as common, as on cratered surfaces.
        least, most = (radius**-2 for radius in _CRATER_RADII)
        radius = min(size) / (least - rank * (least - most)).sqrt()
        reach = ((y - row * size[0]) / radius).square() + ((x - column * size[1]) / radius).square()
        # A parabolic bowl, and a raised rim that falls away by twice the radius.
        rim = (4 - reach).clamp_(0, 3).square_().square_().mul_(_RIM / 3**4)
        for crater in (
            reach.sub_(1).clamp_(max=0).add_(rim).mul_(2 * _CRATER_DEPTH * radius * present)
        ):
            heights += crater


def _features(scenes: Tensor, seed: int, stream: int, counts: Sequence[int]) -> Tensor:
    """Three uniform draws for each feature of each scene, and whether the scene has that many, as
    [most, 4, N, 1, 1]."""
    draws = draw.uniform(scenes, seed, stream, max(counts), 3)
    own = on_device(counts, torch.int64, scenes.device).expand(len(scenes))
    present = torch.arange(max(counts), device=scenes.device) < own[:, None]
    return torch.cat([draws, present[..., None]], -1).permute(1, 2, 0)[..., None, None]


def _power_law(sides: Sequence[int], hurst: float) -> Tensor:
    """Scaled so that central differences have unit mean square slope."""
    fy, fx = np.ix_(*(np.fft.rfftfreq(side) for side in sides))
    frequency = np.hypot(fy, fx)
    frequency[0, 0] = np.inf
    power = np.power(frequency, -2 * hurst - 2, out=frequency)
    slopes = np.sin(2 * np.pi * fy) ** 2 + np.sin(2 * np.pi * fx) ** 2
    return random_fields.amplitudes_of(power, sides, slopes)
