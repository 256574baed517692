"""Filtered noise, synthetic ground and its lighting, in float64."""

import math

import numpy as np
import torch

from reference import random

CRATERS, CLIFFS = 25, 26


def filtered_noise(seed, scene, stage, amplitudes, pairs):
    """[2 × pairs, rows, columns], from the amplitudes [rows, columns] of every frequency."""
    shape = pairs, *amplitudes.shape, 2
    white = random.draw(seed, scene, stage, math.prod(shape), random.normal).view(shape)
    made = torch.fft.fft2(torch.view_as_complex(white) * amplitudes)
    return torch.view_as_real(made).movedim(3, 1).flatten(0, 1)


def relief(seed, scene, ground, bends, tangent, craters, cliffs):
    (height, width), side = ground.shape, min(ground.shape)
    y, x = torch.arange(height).double()[:, None], torch.arange(width).double()
    heights = tangent * ground

    def drawn(stage, count):
        return random.draw(seed, scene, stage, 3 * count, random.uniform).view(count, 3).tolist()

    for bearing, offset, drop in drawn(CLIFFS, cliffs):
        turn = 2 * math.pi * bearing
        across = (y - height / 2) * math.cos(turn) + (x - width / 2) * math.sin(turn)
        across = across + 0.7 * bends + (offset - 0.5) * 0.6 * side
        heights = heights + (drop + 0.5) * 0.012 * side * (across / 2).tanh()
    for row, column, rank in drawn(CRATERS, craters):
        radius = side / math.sqrt(0.03**-2 - rank * (0.03**-2 - 0.22**-2))
        squared = ((y - row * height) ** 2 + (x - column * width) ** 2) / radius**2
        shape = (squared - 1).clamp(max=0) + 0.2 * ((4 - squared).clamp(0, 3) / 3) ** 4
        heights = heights + 0.24 * radius * shape
    return heights


def facets(heights, rays, steps):
    """The three angles in degrees, and the cosines of the incidence and the slope. `steps` are [H, 2]."""
    slopes = [
        torch.gradient(heights, dim=axis)[0] / steps[:, axis, None] if side > 1 else 0 * heights
        for axis, side in enumerate(heights.shape)
    ]
    normal = torch.stack([-slopes[0], -slopes[1], 1 + 0 * heights], -1)
    normal = normal / normal.norm(dim=-1, keepdim=True)

    def between(a, b):
        a, b = torch.broadcast_tensors(a, b)
        return torch.atan2(a.cross(b, -1).norm(dim=-1), (a * b).sum(-1)).rad2deg()

    flat = [ray - (normal @ ray)[..., None] * normal for ray in rays]
    angles = between(normal, rays[0]), between(normal, rays[1]), between(*flat)
    return torch.stack(angles), normal @ rays[0], normal[..., 2]


def clearance(heights, ray, steps):
    """How far each pixel is above the ground's shadow; a NumPy map, and the steps along its axes."""
    (down, right), up = np.divide(ray[:2], steps), ray[2]
    if abs(right) > abs(down):
        return clearance(heights.T, (ray[1], ray[0], up), steps[::-1]).T
    if down > 0:
        return clearance(heights[::-1], (-ray[0], ray[1], up), steps)[::-1]
    if right > 0:
        return clearance(heights[:, ::-1], (ray[0], -ray[1], up), steps)[:, ::-1]
    (height, width), drift = heights.shape, right / down
    levels = heights + np.arange(height)[:, None] * up / -down
    floor = np.nanmin(levels) - 1

    def carried(start, rows):
        """The highest level that the line from that column has crossed."""
        places = ((y, start + y * drift) for y in range(rows))
        return np.nanmax(
            [floor, *(np.interp(x, range(width), levels[y]) for y, x in places if x >= -1)]
        )

    shadow = np.empty_like(levels)
    for y, x in np.ndindex(height, width):
        part, whole = math.modf(y * drift)
        shadow[y, x] = part * carried(x - whole - 1, y) + (1 - part) * carried(x - whole, y)
    return levels - shadow
