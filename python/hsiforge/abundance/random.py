"""Abundances drawn at once: from a Dirichlet distribution, or from Gaussian random fields."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hsiforge.abundance.limits import normalised
from hsiforge.core import checks
from hsiforge.core.arrays import row_spans
from hsiforge.ops import draw
from hsiforge.ops.memory import new_output
from hsiforge.random_fields import gaussian_fields


def dirichlet_scenes(
    scenes: Tensor, seed: int, size: tuple[int, int], materials: int, alpha: float | Sequence[float]
) -> Tensor:
    """Maps [N, H, W, R] of independent pixels; `alpha` is one number or one per material."""
    alphas = alpha if isinstance(alpha, Sequence) else [alpha] * materials
    if len(alphas) != materials:
        raise ValueError(f"alpha has {len(alphas)} values but there are {materials} materials")
    maps = new_output(scenes, (len(scenes), *size, materials), torch.float32)
    for rows in row_spans(size[0], maps[:, 0].numel()):
        shape, first = (rows.stop - rows.start, size[1]), rows.start * size[1]
        logs = [
            draw.log_gamma(
                scenes, seed, draw.Stream.DIRICHLET + at, float(each), *shape, first=first
            )
            for at, each in enumerate(alphas)
        ]
        maps[:, rows] = _softmax(torch.stack(logs, 1))
    return maps


def field_scenes(
    scenes: Tensor,
    seed: int,
    size: tuple[int, int],
    materials: int,
    length: float,
    covariance: str,
    smoothness: float,
    contrast: float,
) -> Tensor:
    """Maps [N, H, W, R]: the softmax of `contrast` times a standard normal field per material."""
    contrast = checks.number("contrast", contrast, 0, 1e3)
    maps = gaussian_fields(
        scenes, seed, draw.Stream.FIELD, size, materials, length, covariance, smoothness
    )
    for rows in row_spans(size[0], maps[:, 0].numel()):
        maps[:, rows] = _softmax((maps[:, rows] * contrast).permute(0, 3, 1, 2).contiguous())
    return maps


def _softmax(logs: Tensor) -> Tensor:
    """[N, H, W, R] from [N, R, H, W], the layout in which torch finds a maximum quickly."""
    return normalised((logs - logs.amax(1, keepdim=True)).exp_().permute(0, 2, 3, 1).contiguous())
