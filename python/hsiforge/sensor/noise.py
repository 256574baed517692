"""Noise at a given signal-to-noise ratio."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops.mix import mix, mix_transposed
from hsiforge.ops.noise import add_noise_

SNR_LIMITS = (-100.0, 300.0)  # dB
_PART = 1 << 20  # values, so that the temporaries of a large scene stay small


class Added(NamedTuple):
    """Noise of variance sigma² + photon × signal, times the square of each pixel's gain."""

    sigma: Tensor  # [N, B]
    photon: Tensor | None = None  # [N, B]
    gain: Tensor | None = None  # [N, H, W]


def scene_mean(values: Tensor) -> Tensor:
    """The mean over each scene of values [N, ...] >= 0, leaving out NaN."""
    flat = values.flatten(1)
    return (
        mean_of_parts(lambda: flat.split(_PART, 1)) if flat.shape[1] else flat.new_zeros(len(flat))
    )


def mean_of_parts(parts: Callable[[], Iterable[Tensor]]) -> Tensor:
    """`scene_mean` of values that come in parts, which it asks for twice.

    It adds integers, so that neither the parts, the thread count nor the batch can change the result.
    """
    peak = reduce(torch.maximum, (part.flatten(1).nan_to_num(0, 0, 0).amax(1) for part in parts()))
    unit = peak.clamp(min=1e-25) * 2**-30

    def sums(part: Tensor) -> Tensor:
        whole = (part.nan_to_num(0, 0, 0) / unit[:, None]).long()
        return torch.stack([whole.sum(1), part.isfinite().sum(1)])

    total, count = reduce(torch.add, (sums(part.flatten(1)) for part in parts()))
    return (total * unit.double() / count.clamp(min=1)).float()


def linear_power(weights: Tensor, products: Tensor) -> Tensor:
    """Each pixel's mean squared value [N, H, W, 1], before it is mixed from weights [N, H, W, R].

    `products` [R, R] or [N, 1, 1, R, R] holds the mean over bands of each two endmembers' product.
    """
    return mix_transposed(mix(weights, products), weights[..., None, :])


def noise_share(snr: float) -> float:
    """The noise's power over the signal's, at a ratio in dB."""
    return 10 ** (-checks.number("snr", snr, *SNR_LIMITS) / 10)


def sigma_at(share: float | Tensor, power: Tensor) -> Tensor:
    """The standard deviation of noise below mean squared values [N, ...], at one `noise_share` for all
    scenes or at each one's [N]."""
    if isinstance(share, Tensor):
        share = share.view(-1, *[1] * (power.ndim - 1))
    return torch.sqrt(power * share)


class Levels(NamedTuple):
    """What sets the noise of a batch: the means of each band [N, B], or over all bands [N, 1]."""

    power: Tensor
    signal: Tensor | None  # of each band, where the noise depends on it


def levels_of(strips: Iterable[Tensor], per_band: bool, with_signal: bool) -> Levels:
    """Of cubes that come as strips [N, rows, W, B], however those are cut."""
    powers, signals = [], []
    for cube in strips:
        squares = cube * cube if per_band else mix_transposed(cube, cube[..., None, :])
        powers.append(_means(squares) / (1 if per_band else cube.shape[-1]))
        signals += [_means(cube)] if with_signal else []
    return Levels(_means(torch.cat(powers, 1)), _means(torch.cat(signals, 1)) if signals else None)


def gained_levels(strips: Iterable[tuple[Tensor, Tensor]]) -> Levels:
    """Of gains [N, rows, W] and values [N, rows, W, C] that come as strips, however those are cut:
    the mean squared gain [N, 1] as the power, and the mean of the values times it as the signal."""
    squares, values = [], []
    for gain, own in strips:
        weights = gain * gain * (1 / gain.shape[2])
        squares.append(mix(weights, torch.ones_like(weights)[..., None]))
        values.append(mix(weights, own))
    return Levels(_means(torch.cat(squares, 1)), _means(torch.cat(values, 1)))


def add_white_noise(
    cube: Tensor,
    levels: Levels,
    scenes: Tensor,
    seed: int,
    share: float | Tensor,
    first_row: int = 0,
) -> Tensor:
    """Adds it in place to cubes [N, H, W, B], or to a strip of them, and gives its level [N, B]."""
    sigma = sigma_at(share, levels.power).expand(len(cube), cube.shape[-1]).contiguous()
    add_noise_(cube, sigma, None, scenes, seed, first_row)
    return sigma


def _means(values: Tensor) -> Tensor:
    """Along the last axis but one, through `mix`, which adds in one order whatever the batch."""
    return mix(values.new_full(values.shape[:-1], 1 / values.shape[-2]), values)
