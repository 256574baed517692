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
    # Each lattice is turned another way, so that none lines up with the pixels or another.
    turns = torch.arange(1, spacing.numel() + 1, dtype=torch.float64).view(*spacing.shape, 1)
    # These two coordinates, 60° apart, cut the plane into equilateral triangles.
    angles = 2.4 * turns + torch.tensor([0, math.pi / 3], dtype=torch.float64)
    steps = torch.stack([angles.cos(), angles.sin()], -1).flatten(-2)
    steps *= 2**16 / (math.sqrt(0.75) * spacing[..., None].double())
    return torch.cat([steps, variance.double().sqrt() * 2**24], -1).round().long()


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
    for name, tensor, dtype, shape in (
        ("abundances", abundances, torch.float32, maps),
        ("scale", scale, torch.float32, maps),
        ("sigma", sigma, torch.float32, [maps[0], widths[-1]]),
        ("texture", texture, torch.int64, [materials, OCTAVES, 4 + TEXTURED_CODES]),
    ):
        if tensor is not None:
            native.check_dtype((dtype,), **{name: tensor})
            checks.shape(name, tensor, *shape)
    if abundances is None and sigma is not None:
        raise ValueError("sigma needs abundances: noise belongs to pixels, not to endmembers")
    return [*(maps if abundances is None else maps[:-1]), widths[-1]]


def _run(*arguments: Any) -> Tensor:
    *inputs, weights, height, width, seed, truncation, min_purity, widths, slopes = arguments[:13]
    first_row = arguments[13] if len(arguments) > 13 else 0  # torch leaves out a default
    out = new_output(weights, _shape(*arguments))
    if out.numel():
        unused = [0] * (MAX_LAYERS - len(slopes))
        native.launch(
            "render",
            *(tensor if tensor is None else tensor.contiguous() for tensor in inputs),
            *(out, len(out), height * width, width, native.origin_of(first_row, width)),
            *(seed, math.erf(truncation / math.sqrt(2)), min_purity),
            *(weights.contiguous(), *weights.shape, len(slopes), widths[-1]),
            *(*widths, *unused, *slopes, *unused),
        )
    return out


def _fake(*arguments: Any) -> Tensor:
    return arguments[3].new_empty(_shape(*arguments), dtype=torch.float32)


# Gives the cube [N, H, W, B], or without abundances each pixel's endmembers [N, H, W, R, B].
render = native.define(
    "render(Tensor? abundances, Tensor? scale, Tensor? sigma, Tensor scenes, Tensor? texture, "
    "Tensor weights, SymInt height, SymInt width, SymInt seed, float truncation, "
    "float min_purity, int[] widths, float[] slopes, SymInt first_row=0) -> Tensor",
    _run,
    _fake,
)
