"""A real scene as training wants it: with abundances, and of a size that it can hold."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_tensor, spans_of
from hsiforge.core.scene import Scene
from hsiforge.unmix import fcls, nnls, with_estimated_truth

MOST_PIXELS = 100_000
_TILE = 64
_TILES = 18
_GAP = 16  # masked rows between tiles, as far as any texture is measured
_MOST_KEPT = 1 << 24  # estimated abundances in a generator's file
_FITTING_SUMS = (0.6, 1.6)  # of a typical pixel's unconstrained abundances
_WORST_MISFIT = 0.5


def with_truth(
    real: Scene,
    materials: int | None,
    endmembers: ArrayLike | None,
    classes: ArrayLike | None,
    seed: int,
) -> tuple[Scene, bool]:
    """The scene with abundances, and whether they were estimated."""
    _check_scene(real)
    if sum(each is not None for each in (materials, endmembers, classes)) > 1:
        raise ValueError("give only one of materials, endmembers and classes")
    if materials is not None:
        return with_estimated_truth(real, materials, seed), True
    if classes is not None:
        return _with_classes(real, as_tensor("classes", classes)), False
    if endmembers is None and (real.abundances is not None or real.endmembers is None):
        return real, False
    spectra = as_tensor("endmembers", real.endmembers if endmembers is None else endmembers)
    return _with_endmembers(real, spectra.detach().to(real.cube.device)), True


def with_kept_abundances(real: Scene, kept: Tensor | None) -> Scene:
    """The scene, with the abundances that training estimated if it has none."""
    _check_scene(real)
    if real.abundances is not None or kept is None:
        return real
    checks.shape("the real cube", real.cube, *kept.shape[:2], "bands")
    return real.replace(abundances=kept.to(real.cube.device))


def usable(real: Scene) -> Tensor:
    """[H, W], without a temporary as large as the cube."""
    mask = real.mask & real.cube.sum(-1).isfinite()
    return mask if real.abundances is None else mask & real.abundances.isfinite().all(-1)


def known_abundances(real: Scene) -> Tensor:
    """float32 [H, W, R] on the CPU, NaN where a pixel cannot be used."""
    assert real.abundances is not None
    return (
        real.abundances.detach()
        .float()
        .clamp(min=0)
        .where(usable(real)[..., None], torch.nan)
        .cpu()
    )


def kept_abundances(real: Scene) -> Tensor | None:
    assert real.abundances is not None
    return known_abundances(real) if real.abundances.numel() <= _MOST_KEPT else None


def sampled(real: Scene) -> Scene:
    """A scene that is small enough, or else a column of its tiles: the best for each material, and
    others from all over it."""
    if real.abundances is None or real.mask.numel() <= MOST_PIXELS:
        return real
    checks.shape("abundances", real.abundances, *real.cube.shape[:2], "materials")
    maps, (height, width) = known_abundances(real), real.mask.shape
    across = min(width, max(_TILE, _TILE**2 // height))
    tiles = list(itertools.product(spans_of(_TILE**2 // across, height), spans_of(across, width)))
    counts = torch.tensor([int(maps[tile][..., 0].isfinite().sum()) for tile in tiles])
    if not counts.any():
        return real.rows(slice(0, 1))
    best = torch.stack([maps[tile].pow(4).nansum((0, 1)) for tile in tiles]).argmax(0)
    places = (torch.arange(_TILES) + 0.5) / _TILES * counts.sum()
    chosen = torch.cat([best, torch.searchsorted(counts.cumsum(0), places)]).unique().tolist()

    def column(image: Tensor) -> Tensor:
        parts = [image[tiles[at]].detach().cpu() for at in chosen]
        return torch.cat([pad(part, (0, 0, 0, across - part.shape[1], 0, _GAP)) for part in parts])

    mask = column(maps[..., :1].isfinite())[..., 0]
    return Scene(
        column(real.cube), mask, column(maps), wavelengths=real.wavelengths, names=real.names
    )


def _check_scene(real: Scene) -> None:
    if not isinstance(real, Scene):
        raise TypeError(f"real must be a Scene, as from read_scene, not {type(real).__name__}")
    checks.shape("cube", real.cube, "height", "width", "bands")


def _with_classes(real: Scene, classes: Tensor) -> Scene:
    checks.shape("classes", classes, *real.cube.shape[:2])
    classes = classes.to(real.cube.device).double().nan_to_num(0)
    if (classes < 0).any() or (classes != classes.round()).any():
        raise ValueError("classes must be whole numbers from 1, with 0 for unlabelled pixels")
    mask = real.mask & (classes > 0)
    labels = classes[mask].unique()
    checks.integer("the number of classes", len(labels), 1, checks.MAX_MATERIALS)
    places = torch.searchsorted(labels, classes.contiguous()).clamp(max=len(labels) - 1)
    names = _names(real, len(labels)) or tuple(f"class {label:.0f}" for label in labels.tolist())
    abundances = one_hot(places, len(labels)).float()
    return real.replace(abundances=abundances, mask=mask, endmembers=None, names=names)


def _with_endmembers(real: Scene, spectra: Tensor) -> Scene:
    checks.shape("endmembers", spectra, "materials", real.cube.shape[-1])
    mask = usable(real.replace(abundances=None))
    places = mask.nonzero()
    if not len(places):
        raise ValueError("the real scene has no usable pixel with any light in it")
    some = real.cube[*places[:: -(-len(places) // MOST_PIXELS)].T].detach().double()
    amounts = nnls(some, spectra.double())
    misfit = float(torch.dist(amounts @ spectra.double(), some) / some.norm())
    if not misfit < _WORST_MISFIT:
        raise ValueError(
            f"the endmembers leave {misfit:.0%} of the cube unexplained; are they on its bands?"
        )
    spectra = (spectra * _brightness(amounts)[:, None]).to(real.cube.dtype)
    abundances = fcls(real.cube, spectra, mask)
    return real.replace(abundances=abundances, endmembers=spectra, names=_names(real, len(spectra)))


def _brightness(amounts: Tensor) -> Tensor:
    """A factor on each endmember, from the unconstrained amounts [P, R] of them in some pixels.

    Published endmembers are often normalised one by one, and laboratory ones are in other light. If
    any is far from the scene's brightness, each takes that of its purest pixels.
    """
    totals = amounts.sum(1)
    shares = amounts / totals.clamp(min=1e-300)[:, None]
    purest = shares.topk(max(1, len(amounts) // (20 * amounts.shape[1])), 0)
    factors = totals[purest.indices].median(0).values.clamp(min=1e-30)
    fitting = (factors > _FITTING_SUMS[0]) & (factors < _FITTING_SUMS[1])
    return torch.ones_like(factors) if fitting.all() else factors


def _names(real: Scene, materials: int) -> tuple[str, ...] | None:
    names: Sequence[str] = real.names or ()
    return tuple(names) if len(names) == materials else None
