"""Noise at a given signal-to-noise ratio."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops.mix import mix, mix_transposed
from hsiforge.ops.noise import add_noise_

SNR_LIMITS = (-100.0, 300.0)  # dB


def scene_mean(values: Tensor) -> Tensor:
    """The mean over each scene of values [N, ...] >= 0, leaving out NaN.

    It adds integers, so that the thread count and the batch cannot change the result.
    """
    flat = values.flatten(1)
    if flat.shape[1] == 0:
        return flat.new_zeros(len(flat))
    usable = flat.nan_to_num(0, 0, 0)
    unit = usable.amax(1, keepdim=True).clamp(min=1e-25) * 2**-30
    total = (usable / unit).long().sum(1) * unit[:, 0].double()
    return (total / flat.isfinite().sum(1).clamp(min=1)).float()


def linear_power(weights: Tensor, products: Tensor) -> Tensor:
    """Each scene's mean squared value, before it is mixed from weights [N, H, W, R].

    `products` [R, R] or [N, 1, 1, R, R] holds the mean over bands of each two endmembers' product.
    """
    return scene_mean(mix_transposed(mix(weights, products), weights[..., None, :]))


def sigma_at(snr: float, power: Tensor) -> Tensor:
    """The standard deviation of noise `snr` dB below a mean squared value."""
    return torch.sqrt(power * 10 ** (-checks.number("snr", snr, *SNR_LIMITS) / 10))


def add_noise(
    cube: Tensor,
    scenes: Tensor,
    seed: int,
    snr: float | Sequence[float],
    per_band: bool,
    photon_fraction: float,
    alive: Tensor | None,
) -> Tensor:
    """Adds noise to cubes [N, H, W, B] in place, and gives its root mean square [N, B].

    The ratio holds over the whole cube, or `per_band` in each band. `photon_fraction` of the
    variance is in proportion to each value. Bands that are not `alive` [N, B] get none.
    """
    count, bands = len(cube), cube.shape[-1]
    if isinstance(snr, Sequence):
        if len(snr) != bands:
            raise ValueError(f"snr has {len(snr)} values but the scene has {bands} bands")
        sigma = _band_means(cube * cube).sqrt() * cube.new_tensor(
            [10 ** (-each / 20) for each in snr]
        )
    elif per_band:
        sigma = sigma_at(snr, _band_means(cube * cube))
    else:
        power = scene_mean(mix_transposed(cube, cube[..., None, :])) / bands
        sigma = sigma_at(snr, power)[:, None].repeat(1, bands)
    if alive is not None:
        sigma = sigma * alive
    if not photon_fraction:
        add_noise_(cube, sigma, None, scenes, seed)
        return sigma
    signal = _band_means(cube).clamp(min=1e-20)
    level = signal if per_band or isinstance(snr, Sequence) else scene_mean(signal).view(count, 1)
    floor, photon = sigma * math.sqrt(1 - photon_fraction), sigma * sigma * photon_fraction / level
    add_noise_(cube, floor, photon, scenes, seed)
    return torch.sqrt(floor * floor + photon * signal)


def _band_means(cube: Tensor) -> Tensor:
    """[N, B], through `mix`, which adds in one order whatever the batch or thread count."""
    for _ in "yx":
        cube = mix(cube.new_full(cube.shape[:-1], 1 / cube.shape[-2]), cube)
    return cube
