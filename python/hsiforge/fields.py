"""Stationary Gaussian random fields, by filtering white noise in the Fourier domain."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops import draw

COVARIANCES = ("matern", "exponential", "gaussian", "spherical")
MAX_LENGTH = 512.0  # pixels
SMOOTHNESS_LIMITS = (0.1, 20.0)
# Lengths beyond which a field's opposite edges, which the transform joins, are unrelated.
_REACH = 5
_BATCH_VALUES = 1 << 20


def correlation(distance: Tensor, covariance: str, smoothness: float) -> Tensor:
    """At a distance in correlation lengths. Matérn of smoothness 1/2 is the exponential, and it
    tends to the Gaussian."""
    if covariance == "exponential":
        return torch.exp(-distance)
    if covariance == "gaussian":
        return torch.exp(-distance.square() / 2)
    if covariance == "spherical":
        return 1 - 1.5 * (within := distance.clamp(max=1)) + 0.5 * within**3
    from scipy import special

    x = np.maximum(math.sqrt(2 * smoothness) * distance.numpy(), 1e-10)
    values = (
        2 ** (1 - smoothness) / math.gamma(smoothness) * x**smoothness * special.kv(smoothness, x)
    )
    return torch.from_numpy(values).where(distance > 0, 1)


def gaussian_fields(
    scenes: Tensor,
    seed: int,
    stage: int,
    size: tuple[int, int],
    count: int,
    length: float,
    covariance: str = "matern",
    smoothness: float = 1.5,
) -> Tensor:
    """Independent standard normal fields [N, H, W, count]; white at `length` 0."""
    checks.one_of("covariance", covariance, COVARIANCES)
    checks.number("smoothness", smoothness, *SMOOTHNESS_LIMITS)
    if checks.number("length", length, 0, MAX_LENGTH) == 0:
        return draw.normal(scenes, seed, stage, *size, count)
    amplitudes = _amplitudes(size, length, covariance, smoothness).to(scenes.device)
    return filtered_noise(scenes, seed, stage, size, count, amplitudes)


def filtered_noise(
    scenes: Tensor, seed: int, stage: int, size: tuple[int, int], count: int, amplitudes: Tensor
) -> Tensor:
    """Fields [N, H, W, count], cut from a torus on which each frequency has its amplitude."""
    fields = torch.empty(
        len(scenes), *size, count + count % 2, dtype=torch.float32, device=scenes.device
    )
    shape = fields.shape[-1] // 2, *amplitudes.shape, 2
    step = max(1, _BATCH_VALUES // math.prod(shape))
    for some, field in zip(scenes.split(step), fields.split(step), strict=True):
        noise = draw.normal(some, seed, stage, *shape).mul_(amplitudes[..., None])
        # Scene by scene, because a transform's rounding may depend on the size of its batch. The
        # real and imaginary parts are two independent fields.
        targets = torch.view_as_complex(field.unflatten(-1, (-1, 2))).permute(0, 3, 1, 2)
        for white, target in zip(torch.view_as_complex(noise), targets, strict=True):
            target.copy_(torch.fft.fft2(white)[:, : size[0], : size[1]])
    return fields[..., :count].contiguous()


def torus_side(least: int) -> int:
    from scipy import fft

    return int(fft.next_fast_len(least, real=True))


@lru_cache(maxsize=16)
def _amplitudes(size: tuple[int, int], length: float, covariance: str, smoothness: float) -> Tensor:
    margin = math.ceil(length * (1 if covariance == "spherical" else _REACH))
    sides = [torus_side(max(side, margin) + margin) for side in size]
    rows, columns = (torch.minimum(steps := torch.arange(side), side - steps) for side in sides)
    near = [torch.arange(side // 2 + 1, dtype=torch.float64) for side in sides]
    distances = (near[0][:, None].square() + near[1].square()).sqrt() / length
    covariances = correlation(distances, covariance, smoothness)[rows][:, columns]
    power = np.fft.fft2(covariances.numpy()).real.clip(min=0)
    return torch.from_numpy(np.sqrt(power / power.sum())).float()
