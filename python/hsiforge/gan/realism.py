"""How close a generator's scenes are to the real one, on the real one's own abundances."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.scene import Scene
from hsiforge.gan.generator import Generator
from hsiforge.gan.model import PURE, Pixels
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

    def __call__(self, spectra: Tensor) -> float:
        residuals = spectra - self._basis @ (self._basis.T @ spectra)
        products = lag_sums(self._pixels.image(residuals.float()), 1).sum(1) / self._pairs
        return float(products.nanmean() / residuals.square().sum(1).mean())


def mean_angle(spectra: Tensor, reference: Tensor) -> float:
    return float(spectral_angle(spectra, reference).mean())


@dataclass(frozen=True)
class MaterialRealism:
    """Of the pixels where a material exceeds 0.8. Angles, in radians, are to its true endmember."""

    name: str
    real: Moments
    synthetic: Moments
    distance: float
    real_angle: float
    endmember_angle: float  # of the generator's samples


@dataclass(frozen=True)
class Realism:
    pure: float  # the mean of the materials' distances
    mixed: float
    real_texture: float
    texture: float
    materials: list[MaterialRealism]
    example: Scene


@runtime.isolated
def realism(generator: Generator, real: Scene, seeds: int = 8, **settings: Any) -> Realism:
    """Compares `real` with renders on its abundances, pooled over seeds. `settings` go to render."""
    pixels = Pixels.of(real)
    checks.shape("the real cube", real.cube, "height", "width", generator.bands)
    pure = (pixels.abundances > PURE).T
    classes = [*pure, ~pure.any(0)]
    measure_texture, textures = TextureMeter(pixels), []
    found = [Moments(generator.bands).add(pixels.spectra[members]) for members in classes]
    made = [Moments(generator.bands) for _ in classes]
    for seed in reversed(range(checks.integer("seeds", seeds, 1))):
        example = generator.render(pixels.maps(), seed=seed, **settings)
        spectra = example.cube[pixels.mask].double()
        textures.append(measure_texture(spectra))
        for moments, members in zip(made, classes, strict=True):
            moments.add(spectra[members])

    controls = settings.get("truncation"), settings.get("min_purity")
    endmembers = generator.endmembers(*controls).double()
    materials = [
        MaterialRealism(
            name,
            found[m],
            made[m],
            distance(found[m], made[m]),
            mean_angle(pixels.spectra[pure[m]], endmembers[m]),
            mean_angle(generator.sample(m, 4096, *controls).double(), endmembers[m]),
        )
        for m, name in enumerate(generator.names)
    ]
    return Realism(
        pure=float(
            torch.tensor([each.distance for each in materials], dtype=torch.float64).nanmean()
        ),
        mixed=distance(found[-1], made[-1]),
        real_texture=measure_texture(pixels.spectra),
        texture=sum(textures) / seeds,
        materials=materials,
        example=example,
    )
