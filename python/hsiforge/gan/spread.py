"""Fits each material's covariance so that, once mixed, the scene's pure and mixed pixels have theirs."""

import dataclasses
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from hsiforge.gan.generator import Generator
from hsiforge.gan.model import Pixels, minimise
from hsiforge.gan.realism import mean_angle

_RANK = 48  # of a class's real covariance, as far as it is matched
_MOST_ANGLE = 1.1  # times the real pixels'
_RIDGE = 0.04  # holds each material near the fit to its own pure pixels


def principal_axes(values: Tensor, weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading axes [count, B] of values about zero, and the standard deviation along each."""
    variances, axes = torch.linalg.eigh(values.T @ (values * (weights / weights.sum())[:, None]))
    axes, spread = axes.T.flip(0)[:count], variances.flip(0)[:count].clamp(min=0).sqrt()
    axes *= axes.sum(1, keepdim=True).ge(0) * 2 - 1
    missing = count - len(axes)  # with very few bands
    return pad(axes, (0, 0, 0, missing)), pad(spread, (0, missing))


def _root(values: Tensor, count: int) -> Tensor:
    """F [count, B], with F'F the covariance of the values."""
    axes, spread = principal_axes(values - values.mean(0), torch.ones_like(values[:, 0]), count)
    return axes * spread[:, None]


class _Class(NamedTuple):
    """The moments of a class's spectra, and of its shares of each material."""

    weight: Tensor
    centre: Tensor
    variance: Tensor
    root: Tensor
    mean_share: Tensor
    share_root: Tensor
    share_size: Tensor

    @classmethod
    def of(cls, spectra: Tensor, shares: Tensor, pixel_weight: Tensor) -> "_Class":
        return cls(
            pixel_weight * len(spectra),
            spectra.mean(0),
            spectra.var(0, correction=0).sum(),
            _root(spectra, _RANK),
            shares.mean(0),
            _root(shares, shares.shape[1]),
            shares.square().mean(0).sqrt(),
        )


def fit(pixels: Pixels, means: Tensor, shares: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """Better means [R, B], and each material's principal components [R, rank, B], each as long as
    its standard deviation.

    It minimises the Fréchet distance of each class of pixels from its model, and keeps the means
    near those that fit pixel by pixel. `shares` [P, R] are the abundances times their scale.
    """
    materials = len(means)
    residuals = pixels.spectra - shares @ means
    start = []
    for material in range(materials):
        members = pixels.purest(material)
        share = shares[members, material]
        axes, spread = principal_axes(residuals[members] / share[:, None], share**2, rank)
        start.append(axes * spread[:, None])
    first_bases = torch.stack(start)

    classes = [
        _Class.of(pixels.spectra[members], shares[members], weight)
        for members, weight in pixels.classes()
    ]
    weights, centres, variances, roots, mean_shares, share_roots, share_sizes = map(
        torch.stack, zip(*classes, strict=True)
    )
    # Changes count in each material's own spread, which evens out dark and bright ones.
    units = first_bases.flatten(1).norm(dim=1)[:, None, None]
    changes = means.new_zeros(materials, 1 + rank, means.shape[1], requires_grad=True)

    def loss() -> Tensor:
        shift, bases = (units * changes)[:, 0], first_bases + (units * changes)[:, 1:]
        model = torch.cat(
            [share_roots @ (means + shift), (share_sizes[..., None, None] * bases).flatten(1, 2)], 1
        )
        distances = (
            (mean_shares @ (means + shift) - centres).square().sum(1)
            + model.square().sum((1, 2))
            + variances
            - 2 * torch.linalg.svdvals(model @ roots.mT).sum(1)
        )
        pure, mixed = (
            (weights * distances)[:materials].sum(),
            (weights * distances)[materials:].sum(),
        )
        # Their hypotenuse, so that whichever is worse gets more of the effort.
        return (pure**2 + mixed**2 + 1e-12).sqrt() + _RIDGE * changes.square().sum() / materials

    minimise(loss, [changes], 30)
    moved = units * changes.detach()
    # The fit may have turned the components; texture needs them in order of size again.
    ordered = [
        principal_axes(basis, means.new_ones(rank), rank) for basis in first_bases + moved[:, 1:]
    ]
    return means + moved[:, 0], torch.stack(
        [axes * size[:, None] for axes, size in ordered]
    ) * rank**0.5


def restrained(generator: Generator, pixels: Pixels) -> Generator:
    """The generator with each material's changes of shape shrunk, where its samples stray further
    from its mean than the real pixels do. Mixed pixels can ask that of a rare material."""
    narrowings = []
    for material, mean in enumerate(generator.endmembers().double()):
        allowed = _MOST_ANGLE * mean_angle(pixels.spectra[pixels.purest(material)], mean)
        found = mean_angle(generator.sample(material, 8192).double(), mean)
        kept, along = min(1, allowed / max(found, 1e-12)), normalize(mean, dim=0)
        narrowings.append(kept * torch.eye(len(mean)) + (1 - kept) * along.outer(along))
    (weight, bias), narrowing = generator.layers[-1], torch.stack(narrowings).float()
    head = weight @ narrowing, (bias[:, None] @ narrowing)[:, 0]
    return dataclasses.replace(generator, layers=[*generator.layers[:-1], head])
