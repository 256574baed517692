"""Measures of spectra by their moments and their texture."""

import math

import torch
from torch import Tensor

from hsiforge.gan.model import Pixels
from hsiforge.metrics import spectral_angle


class Moments:
    """The running mean and covariance of spectra."""

    def __init__(self, bands: int) -> None:
        self.count = 0
        self._sum = torch.zeros(bands, dtype=torch.float64)
        self._products = torch.zeros(bands, bands, dtype=torch.float64)

    def add(self, spectra: Tensor) -> "Moments":
        self.count += len(spectra)
        self._sum += spectra.sum(0)
        self._products += spectra.T @ spectra
        return self

    @property
    def mean(self) -> Tensor:
        return self._sum / self.count

    @property
    def covariance(self) -> Tensor:
        return (self._products - self._sum.outer(self.mean)) / (self.count - 1)

    @property
    def spread(self) -> Tensor:
        return self.covariance.diagonal().clamp(min=0).sqrt()


def distance(real: Moments, synthetic: Moments) -> float:
    """The root of the Fréchet distance over the root of the real total variance; NaN with fewer
    than two real spectra."""
    if real.count < 2:
        return math.nan
    variances, axes = torch.linalg.eigh(real.covariance)
    root = axes * variances.clamp(min=0).sqrt()
    shared = torch.linalg.eigvalsh(root.T @ synthetic.covariance @ root).clamp(min=0).sqrt().sum()
    spreads = variances.sum() + synthetic.covariance.trace() - 2 * shared
    return float(
        (
            ((real.mean - synthetic.mean).square().sum() + spreads).clamp(min=0) / variances.sum()
        ).sqrt()
    )


def lag_sums(image: Tensor, lag: int) -> Tensor:
    """The sums [2, C] of each value of an image [H, W, C] times that `lag` below, and to the right."""
    below, right = image[lag:] * image[:-lag], image[:, lag:] * image[:, :-lag]
    return torch.stack([below.sum((0, 1)), right.sum((0, 1))])


class TextureMeter:
    """The correlation between adjacent pixels of what the abundances and their pairwise products
    leave unexplained, averaged over both axes."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        first, second = torch.triu_indices(*[pixels.abundances.shape[1]] * 2)
        # Abundances sum to 1, so their products span the abundances and a constant too.
        products = pixels.abundances[:, first] * pixels.abundances[:, second]
        sizes, axes = torch.linalg.eigh(products.T @ products)
        kept = sizes > 1e-12 * sizes[-1]
        self._basis = products @ (axes[:, kept] / sizes[kept].sqrt())
        self._pairs = lag_sums(pixels.mask[..., None].double(), 1)[:, 0]

    def unexplained(self, values: Tensor) -> Tensor:
        return values - self._basis @ (self._basis.T @ values)

    def __call__(self, spectra: Tensor) -> float:
        residuals = self.unexplained(spectra)
        products = lag_sums(self._pixels.image(residuals.float()), 1).sum(1) / self._pairs
        return float(products.nanmean() / residuals.square().sum(1).mean())


def mean_angle(spectra: Tensor, reference: Tensor) -> float:
    return float(spectral_angle(spectra, reference).mean())
