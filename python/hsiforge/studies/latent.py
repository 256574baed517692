"""A β-VAE that lays spectra out on a plane, where their variability can be seen."""

import itertools
import math

import torch
from torch import Tensor

_HIDDEN = 64, 32
_BETA = 0.01  # against the squared error of spectra whose total variance is 1
_RATE, _BATCH = 1e-3, 256


class LatentPlane:
    """Learns from spectra [N, B]; a call gives any spectra's mean codes [N, 2]."""

    def __init__(self, spectra: Tensor, epochs: int, seed: int) -> None:
        random = torch.Generator().manual_seed(seed)
        self._mean, self._size = spectra.mean(0), spectra.var(0).sum().sqrt()
        bands = spectra.shape[1]
        self._encoder = _layers([bands, *_HIDDEN, 4], random)
        decoder = _layers([2, *_HIDDEN[::-1], bands], random)
        optimiser = torch.optim.Adam(itertools.chain(*self._encoder, *decoder), _RATE, fused=True)
        inputs = (spectra - self._mean) / self._size
        for _ in range(epochs):
            for batch in inputs[torch.randperm(len(inputs), generator=random)].split(_BATCH):
                mean, log_variance = _forward(self._encoder, batch).chunk(2, 1)
                codes = mean + (log_variance / 2).exp() * torch.randn(mean.shape, generator=random)
                misfit = (_forward(decoder, codes) - batch).square().sum()
                divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
                optimiser.zero_grad()
                ((misfit + _BETA * divergence) / len(batch)).backward()
                optimiser.step()

    @torch.no_grad()
    def __call__(self, spectra: Tensor) -> Tensor:
        return _forward(self._encoder, (spectra - self._mean) / self._size)[:, :2]


def _layers(widths: list[int], random: torch.Generator) -> list[tuple[Tensor, Tensor]]:
    return [
        (
            (torch.randn(inputs, outputs, generator=random) / math.sqrt(inputs)).requires_grad_(),
            torch.zeros(outputs, requires_grad=True),
        )
        for inputs, outputs in itertools.pairwise(widths)
    ]


def _forward(layers: list[tuple[Tensor, Tensor]], values: Tensor) -> Tensor:
    for weight, bias in layers[:-1]:
        values = torch.nn.functional.leaky_relu(values @ weight + bias, 0.1)
    return values @ layers[-1][0] + layers[-1][1]
