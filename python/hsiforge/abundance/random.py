"""Abundances drawn at once: from a Dirichlet distribution, or from Gaussian random fields."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.abundance.limits import normalised
from hsiforge.fields import gaussian_fields
from hsiforge.ops import draw


def dirichlet_scenes(
    scenes: Tensor, seed: int, size: tuple[int, int], materials: int, alpha: float | Sequence[float]
) -> Tensor:
    """Maps [N, H, W, R] of independent pixels; `alpha` is one number or one per material."""
    alphas = alpha if isinstance(alpha, Sequence) else [alpha] * materials
    if len(alphas) != materials:
        raise ValueError(f"alpha has {len(alphas)} values but there are {materials} materials")
    logs = [
        draw.log_gamma(scenes, seed, draw.Stage.DIRICHLET + material, float(each), *size)
        for material, each in enumerate(alphas)
    ]
    return _softmax(torch.stack(logs, 1))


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
    fields = gaussian_fields(
        scenes, seed, draw.Stage.FIELD, size, materials, length, covariance, smoothness
    )
    return _softmax(
        (fields * checks.number("contrast", contrast, 0, 1e3)).permute(0, 3, 1, 2).contiguous()
    )


def _softmax(logs: Tensor) -> Tensor:
    """[N, H, W, R] from [N, R, H, W], the layout in which torch finds a maximum quickly."""
    return normalised((logs - logs.amax(1, keepdim=True)).exp_().permute(0, 2, 3, 1).contiguous())
