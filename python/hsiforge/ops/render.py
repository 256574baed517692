"""The fused render, and the layouts in which it takes a generator's weights and texture."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

MAX_LAYERS = 4
MAX_WIDTH = 64
OCTAVES = 2
TEXTURED_CODES = 4
_ROW_PADDING = 16


def pack_weights(layers: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """[R, size] from each layer's weights [R, inputs, outputs] and biases [R, outputs]."""
    matrices = (torch.cat([bias[:, None], weight], 1) for weight, bias in layers)
    return torch.cat([pad(m, (0, -m.shape[-1] % _ROW_PADDING)).flatten(1) for m in matrices], 1)


def pack_texture(spacing: Tensor, variance: Tensor) -> Tensor:
    """[R, octaves, 8] from each lattice's spacing [R, octaves], in pixels, and its part of the
    variance of each textured code [R, octaves, 4]."""
    amplitudes = variance.double().sqrt() * 2**24
    return torch.cat([lattice_steps(spacing), amplitudes], -1).round().long()


def lattice_steps(spacing: Tensor) -> Tensor:
    """[..., 4] in float64: a Lattice of csrc/math/texture.h for each spacing, in pixels."""
    # Each lattice is turned another way, so that none lines up with the pixels or another.
    turns = torch.arange(1, spacing.numel() + 1, dtype=torch.float64).view(*spacing.shape, 1)
    # These two coordinates, 60° apart, cut the plane into equilateral triangles.
    angles = 2.4 * turns + torch.tensor([0, math.pi / 3], dtype=torch.float64)
    steps = torch.stack([angles.cos(), angles.sin()], -1).flatten(-2)
    return steps * (2**16 / (math.sqrt(0.75) * spacing[..., None].double()))


def code_mass(truncation: float) -> float:
    return math.erf(truncation / math.sqrt(2))


def check_network(widths: Sequence[int], slopes: Sequence[float]) -> int:
    """Checks the sizes from inputs to bands and each layer's slope; gives the packed size."""
    checks.integer("the number of layers", len(slopes), 2, MAX_LAYERS)
    if len(widths) != len(slopes) + 1:
        raise ValueError(f"{len(slopes)} layers need {len(slopes) + 1} widths, not {len(widths)}")
    for width in widths[:-1]:
        checks.integer("a layer's inputs", width, 1, MAX_WIDTH)
    checks.integer("bands", widths[-1], 1)
    for slope in slopes:
        checks.number("a layer's slope", slope, 0, 1)
    return sum((1 + n) * (m + -m % _ROW_PADDING) for n, m in itertools.pairwise(widths))


def _shape(
    abundances: Tensor | None,
    scale: Tensor | None,
    sigma: Tensor | None,
    scenes: Tensor,
    texture: Tensor | None,
    weights: Tensor,
    height: int,
    width: int,
    seed: int,
    truncation: float,
    min_purity: float,
    widths: Sequence[int],
    slopes: Sequence[float],
    first_row: int = 0,
    controls: Tensor | None = None,
) -> list[int]:
    native.check_scenes(scenes, "scenes", seed)
    native.check_dtype((torch.float32,), weights=weights)
    checks.shape("weights", weights, "materials", check_network(widths, slopes))
    materials = checks.integer("the number of materials", weights.shape[0], 1, checks.MAX_MATERIALS)
    checks.number("truncation", truncation, 0)
    checks.number("min_purity", min_purity, 0, 1)
    checks.integer("height", height, 0, checks.MAX_SIDE)
    checks.integer("width", width, 0, checks.MAX_SIDE)
    maps = [scenes.shape[0], height, width, materials]
    native.check_optional("abundances", abundances, torch.float32, *maps)
    native.check_optional("scale", scale, torch.float32, *maps)
    native.check_optional("sigma", sigma, torch.float32, maps[0], widths[-1])
    native.check_optional("controls", controls, torch.float32, maps[0], 3)
    several = [] if controls is None else ["textures"]
    native.check_optional(
        "texture", texture, torch.int64, *several, materials, OCTAVES, 4 + TEXTURED_CODES
    )
    if abundances is None and sigma is not None:
        raise ValueError("sigma needs abundances: noise belongs to pixels, not to endmembers")
    return [*(maps if abundances is None else maps[:-1]), widths[-1]]


def _run(
    abundances: Tensor | None,
    scale: Tensor | None,
    sigma: Tensor | None,
    scenes: Tensor,
    texture: Tensor | None,
    weights: Tensor,
    height: int,
    width: int,
    seed: int,
    truncation: float,
    min_purity: float,
    widths: Sequence[int],
    slopes: Sequence[float],
    first_row: int = 0,
    controls: Tensor | None = None,
) -> Tensor:
    inputs = abundances, scale, sigma, scenes, texture, weights, height, width, seed
    shape = _shape(*inputs, truncation, min_purity, widths, slopes, first_row, controls)
    out = new_output(weights, shape)
    if out.numel():
        unused = [0] * (MAX_LAYERS - len(slopes))
        native.launch(
            "render",
            abundances=native.contiguous(abundances),
            scale=native.contiguous(scale),
            sigma=native.contiguous(sigma),
            scenes=scenes.contiguous(),
            texture=native.contiguous(texture),
            out=out,
            count=len(out),
            pixels=height * width,
            width=width,
            origin=native.origin_of(first_row, width, noisy=sigma is not None),
            seed=seed,
            code_mass=code_mass(truncation),
            min_purity=min_purity,
            controls=native.contiguous(controls),
            textures=0 if texture is None else math.prod(texture.shape[:-3]),
            weights=weights.contiguous(),
            materials=weights.shape[0],
            size=weights.shape[1],
            layers=len(slopes),
            bands=widths[-1],
            widths=[*widths, *unused],
            slopes=[*slopes, *unused],
        )
    return out


def _fake(*arguments: Any) -> Tensor:
    return arguments[3].new_empty(_shape(*arguments), dtype=torch.float32)


# Gives the cube [N, H, W, B], or without abundances each pixel's endmembers [N, H, W, R, B].
# `controls` give each scene its own code mass, 1 - min_purity, and place from 1 among several
# textures, or 0 for none.
render = define(
    "render(Tensor? abundances, Tensor? scale, Tensor? sigma, Tensor scenes, Tensor? texture, "
    "Tensor weights, SymInt height, SymInt width, SymInt seed, float truncation, "
    "float min_purity, int[] widths, float[] slopes, SymInt first_row=0, "
    "Tensor? controls=None) -> Tensor",
    _run,
    _fake,
)
