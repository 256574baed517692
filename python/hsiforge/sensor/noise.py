"""Noise at a given signal-to-noise ratio."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops.mix import mix, mix_transposed
from hsiforge.ops.noise import add_noise_
from hsiforge.ops.row_means import row_means

SNR_LIMITS = (-100.0, 300.0)  # dB


class Added(NamedTuple):
    """Noise of variance sigma² + photon × signal, times the square of each pixel's gain."""

    sigma: Tensor  # [N, B]
    photon: Tensor | None = None  # [N, B]
    gain: Tensor | None = None  # [N, H, W]


def scene_mean(values: Tensor) -> Tensor:
    """The mean [N] over each scene of values [N, H, W, 1] >= 0, leaving out NaN."""
    return mean_of_strips([values])[:, 0] if values.numel() else values.new_zeros(len(values))


def mean_of_strips(strips: Iterable[Tensor]) -> Tensor:
    """`scene_mean` as [N, 1], however the rows are cut."""
    known, mean = gained_levels(((own[..., 0] >= 0).float(), own.nan_to_num()) for own in strips)
    assert mean is not None
    return mean / known.clamp(min=1e-20)


def band_mean(values: Tensor) -> Tensor:
    """[N, 1] from [N, B]. Unlike torch's, its rounding does not depend on the batch."""
    return row_means(values[..., None], None)[:, :1]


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
    signal, power = _down([row_means(cube, None) for cube in strips]).chunk(2, 1)
    return Levels(power if per_band else band_mean(power), signal if with_signal else None)


def gained_levels(strips: Iterable[tuple[Tensor, Tensor]]) -> Levels:
    """Of gains [N, rows, W] and values [N, rows, W, C] that come as strips, however those are cut:
    the mean squared gain [N, 1] as the power, and the mean of the values times it as the signal."""
    means = _down([row_means(values, gain) for gain, values in strips])
    return Levels(means[:, -1:], means[:, :-1])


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


def _down(strips: list[Tensor]) -> Tensor:
    """The means [N, C] over the rows of strips [N, rows, C]."""
    rows = torch.cat(strips, 1) if len(strips) > 1 else strips[0]
    return row_means(rows, None)[:, : rows.shape[2]]
