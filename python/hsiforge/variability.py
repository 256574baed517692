"""Linear scenes from measured spectra: fixed, scaled, or drawn per pixel from bundles."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hsiforge.core.scene import Scene
from hsiforge.ops import draw
from hsiforge.ops.mix import mix
from hsiforge.random_fields import gaussian_fields


def scaling_maps(
    scenes: Tensor, seed: int, size: tuple[int, int], materials: int, spread: float, length: float
) -> Tensor:
    """The extended linear model's factors [N, H, W, R]: uniform within `spread` of 1, and
    correlated over `length` pixels."""
    normal = gaussian_fields(scenes, seed, draw.Stream.SCALING, size, materials, length)
    return normal.mul_(0.5**0.5).erf_().mul_(spread).add_(1)


def fixed_scenes(
    abundances: Tensor, scale: Tensor | None, mask: Tensor, endmembers: Tensor
) -> Scene:
    """A batch in which each scene has one set of endmembers [N, R, B]."""
    cube = mix(abundances if scale is None else abundances * scale, endmembers[:, None, None])
    return Scene(cube, mask, abundances, endmembers, scale=scale)


def bundle_scenes(
    abundances: Tensor,
    scale: Tensor | None,
    mask: Tensor,
    spectra: Tensor,
    sizes: Tensor,
    means: Tensor,
    ranks: Tensor,
) -> Scene:
    """A batch in which each pixel takes, for each material, a random one of its spectra.

    `spectra` [K, B] holds the bundles end to end, `sizes` [R] their lengths, `means` their means.
    `ranks`, uniform and like the abundances, choose among them.
    """
    rows = draw.below(ranks, sizes) + (sizes.cumsum(0) - sizes)
    weights = abundances if scale is None else abundances * scale
    # A weighted sum of table rows, without the [pixels, materials, bands] tensor.
    cube = embedding_bag(
        rows.flatten(0, -2), spectra, mode="sum", per_sample_weights=weights.flatten(0, -2)
    )
    return Scene(
        cube.view(*abundances.shape[:-1], -1),
        mask,
        abundances,
        means.repeat(len(ranks), 1, 1),
        scale=scale,
        variability=partial(_bundle_members, spectra, rows, scale),
    )


def _bundle_members(spectra: Tensor, rows: Tensor, scale: Tensor | None) -> Tensor:
    return spectra[rows] if scale is None else spectra[rows] * scale[..., None]


def add_products(scenes: Scene, strength: float, with_squares: bool) -> Scene:
    """A linear batch plus `strength` times the products of its materials' parts, in place.

    With the squares that is the polynomial post-nonlinear model, y + b y²; without, the bilinear
    one, y + γ Σ aᵢaⱼ mᵢmⱼ over i < j, which is half of y² less the squares.
    """
    cube, shares, endmembers = scenes.cube, scenes.abundances, scenes.endmembers
    assert shares is not None and endmembers is not None
    if with_squares:
        cube.addcmul_(cube, cube, value=strength)
        return scenes
    if scenes.variability is not None:
        squares = mix(shares * shares, scenes.variability().square_())
    else:
        shares = shares if scenes.scale is None else shares * scenes.scale
        squares = mix(shares * shares, torch.square(endmembers)[:, None, None])
    cube.addcmul_(cube, cube, value=strength / 2).sub_(squares, alpha=strength / 2)
    return scenes
