"""The noise level that gives a signal-to-noise ratio."""

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops.mix import mix, mix_transposed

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
