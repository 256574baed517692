"""How close an unmixing is to the truth. Pixels with a NaN, or False in `mask`, are left out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, device_of, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.core.pixel_endmembers import ALL, MissingTruthError, parts_of
from hsiforge.core.scene import Scene
from hsiforge.ops.mix import mix
from hsiforge.ops.spectral_gaps import spectral_gaps
from hsiforge.unmix.blocks import Blocks

__all__ = [
    "Score",
    "Support",
    "abundance_rmse",
    "match",
    "reconstruction_rmse",
    "score",
    "spectral_angle",
    "sre",
    "support",
]

PRESENT = 0.01  # the abundance above which a material counts as being in a pixel


class Score(NamedTuple):
    """What `score` gives. A score is NaN where the scene has no truth to compare with.
    docs/benchmarking.md has the definitions."""

    spectral_angle: float
    """Between the estimated and the true endmembers, in radians: the mean over materials."""
    abundance_rmse: float
    """Over all usable pixels and true materials."""
    sre: float
    """The signal-to-reconstruction error of the abundances, in dB."""
    reconstruction_rmse: float
    """Between the cube and the estimate's linear mixture, in the cube's unit."""
    order: list[int]
    """The estimated material that each true one is matched with."""
    endmember_rmse: float
    """Between the estimated and the true endmembers, in the cube's unit."""
    pixel_angle: float
    """The angle of each pixel's own endmembers in radians, weighted by its true abundances."""
    pixel_rmse: float
    """Their RMSE in the cube's unit, weighted likewise."""
    support_precision: float
    """The share of the materials found in a pixel that are there."""
    support_recall: float
    """The share of those there that are found."""
    by_material: dict[str, list[float]]
    """Each of those scores by name, for each material in the truth's order."""


class Support(NamedTuple):
    """What `support` gives."""

    precision: float
    """The share of the materials found in a pixel that are there."""
    recall: float
    """The share of those there that are found."""


@answers_in_kind
@runtime.isolated
def spectral_angle(first: ArrayLike, second: ArrayLike) -> Array:
    """The angles in radians between spectra [..., B], which broadcast. It is exact near 0, where an
    arccosine is not. A spectrum of zeros is at a right angle to any other."""
    ends = as_floats(first=first, second=second)
    if min(end.ndim for end in ends) < 1 or ends[0].shape[-1] != ends[1].shape[-1]:
        shapes = " and ".join(str(list(end.shape)) for end in ends)
        raise ValueError(f"the spectra must have the same bands last, not {shapes}")
    u, v = (torch.nn.functional.normalize(end.double(), dim=-1, eps=1e-300) for end in ends)
    angles = 2 * torch.atan2((u - v).norm(dim=-1), (u + v).norm(dim=-1))
    return in_kind(angles.to(ends[0].dtype), first, second)


@runtime.isolated
def match(estimated: ArrayLike, truth: ArrayLike) -> list[int]:
    """The order of estimated endmembers [R, B] that has the least mean angle to the true ones. Of
    more than there are true ones, it takes those that match best."""
    found, wanted = (part.detach().cpu() for part in as_floats(estimated=estimated, truth=truth))
    checks.shape("the true endmembers", wanted, "materials", "bands")
    rows = max(len(wanted), len(found) if found.ndim else 0)
    checks.shape("the estimated endmembers", found, rows, wanted.shape[1])
    if not (found.isfinite().all() and wanted.isfinite().all()):
        raise ValueError("the endmembers hold NaN or infinity")
    return _cheapest(spectral_angle(wanted[:, None].double(), found))


def abundance_rmse(estimated: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> float:
    """The root mean square difference of abundances [..., R] that are in the same order."""
    found, wanted = _paired(estimated, truth, mask)
    return float((found - wanted).square().mean().sqrt())


def sre(estimated: ArrayLike, truth: ArrayLike, mask: ArrayLike | None = None) -> float:
    """The signal-to-reconstruction error of abundances [..., R] in the same order, in dB."""
    found, wanted = _paired(estimated, truth, mask)
    return float(10 * (wanted.square().sum() / (found - wanted).square().sum()).log10())


def support(
    estimated: ArrayLike,
    truth: ArrayLike,
    mask: ArrayLike | None = None,
    threshold: float = PRESENT,
) -> Support:
    """How well abundances [..., R] in the same order tell which materials exceed `threshold`."""
    checks.number("threshold", threshold)
    found, wanted = (each > threshold for each in _paired(estimated, truth, mask))
    hits = (found & wanted).sum()
    return Support(float(hits.double() / found.sum()), float(hits.double() / wanted.sum()))


@runtime.isolated
def reconstruction_rmse(
    cube: ArrayLike, endmembers: ArrayLike, abundances: ArrayLike, mask: ArrayLike | None = None
) -> float:
    """The root mean square difference between a cube and the linear mixture of endmembers [R, B], or
    of each pixel's own [..., R, B]."""
    return float(_misfits(cube, endmembers, abundances, mask).nanmean().sqrt())


@runtime.isolated
def score(
    scene: Scene,
    endmembers: ArrayLike,
    abundances: ArrayLike,
    pixel_endmembers: ArrayLike | None = None,
) -> Score:
    """Every score on the scene's usable pixels, which an estimate must all cover. Materials are
    matched by their angles, or by their abundances if the scene has no endmembers.

    `endmembers` is [R, B], or each pixel's own [H, W, R, B]; give `pixel_endmembers` to have both
    scored. Own ones alone are also compared with the true ones by their weighted means. An estimate
    may have more materials than the scene, such as a library's: their abundances count as error.
    """
    spectra, shares, own = (
        as_floats(**{name: part})[0].detach().to(scene.cube.device)
        for name, part in {
            "endmembers": endmembers,
            "abundances": abundances,
            "pixel_endmembers": endmembers if pixel_endmembers is None else pixel_endmembers,
        }.items()
    )
    misfits = _misfits(scene.cube, own, shares, scene.mask).view(scene.mask.shape)
    if gaps := int((scene.mask & ~shares.isfinite().all(-1)).sum()):
        raise ValueError(f"the abundances are NaN or infinite in {gaps} usable pixels")
    if own.ndim > 2 and (
        gaps := int((scene.mask & misfits.isnan() & scene.cube.isfinite().all(-1)).sum())
    ):
        raise ValueError(f"the per-pixel endmembers are NaN or infinite in {gaps} usable pixels")
    only_own = spectra.ndim > 2 and pixel_endmembers is None
    if only_own:
        weights = shares.double().abs().where(scene.mask[..., None], 0) + 1e-30
        spectra = _weighted_sums(own, weights, scene.mask) / weights.flatten(0, -2).sum(0)[:, None]
    checks.shape("endmembers", spectra, *own.shape[-2:])

    order, wanted = list(range(len(spectra))), scene.endmembers
    if wanted is not None:
        order = match(spectra, wanted)
    elif scene.abundances is not None:
        order = _match_by_abundances(shares, scene.abundances, scene.mask)
    spectra = spectra[order]
    # Each score, as its value and its values for the materials.
    scores = {
        "reconstruction_rmse": (misfits.nanmean().sqrt(), misfits.new_full([len(order)], math.nan))
    }
    if scene.abundances is not None:
        scores |= _abundance_scores(shares, order, scene.abundances, misfits, scene.mask)
        if pixel := _pixel_scores(scene, scene.abundances, own, order, only_own):
            scores |= pixel.scores
            spectra, wanted = pixel.means or (spectra, wanted)
    if wanted is not None:
        angles = spectral_angle(spectra.double(), wanted)
        squares = (spectra.double() - wanted).square().mean(1)
        scores["spectral_angle"] = angles.mean(), angles
        scores["endmember_rmse"] = squares.mean().sqrt(), squares.sqrt()
    names = [name for name in Score._fields if name not in ("order", "by_material")]
    return Score(
        **{name: float(scores[name][0]) if name in scores else math.nan for name in names},
        order=order,
        by_material={
            name: scores[name][1].tolist() if name in scores else [math.nan] * len(order)
            for name in names
        },
    )


Scores = dict[str, tuple[Tensor, Tensor]]


def _misfits(
    cube: ArrayLike, endmembers: ArrayLike, abundances: ArrayLike, mask: ArrayLike | None
) -> Tensor:
    """Each pixel's mean squared difference from the mixture, or NaN."""
    blocks = Blocks(cube, mask, device_of(cube, endmembers, abundances))
    spectra, shares = (
        as_floats(**{name: part})[0].detach().to(blocks.device)
        for name, part in {"endmembers": endmembers, "abundances": abundances}.items()
    )
    own = blocks.pixels if spectra.ndim > 2 else ()
    checks.shape("endmembers", spectra, *own, "materials", blocks.bands)
    checks.shape("abundances", shares, *blocks.pixels, spectra.shape[-2])
    shares, first, misfits = shares.reshape(-1, shares.shape[-1]), 0, []
    spectra = spectra.flatten(0, -3) if own else spectra
    for block in blocks:
        span, first = slice(first, first + len(block)), first + len(block)
        parts = shares[span], spectra[span] if own else spectra
        mixed = mix(*(part.to(blocks.dtype) for part in parts))
        misfits.append(spectral_gaps(mixed, block.detach())[:, 2] / blocks.bands)
    return torch.cat(misfits).nan_to_num_(math.nan, math.nan)


def _match_by_abundances(shares: Tensor, truth: Tensor, mask: Tensor) -> list[int]:
    found, wanted = _paired(shares, _widened(truth, shares), mask)
    return _cheapest(-wanted.T[: truth.shape[-1]] @ found)


def _widened(truth: Tensor, shares: Tensor) -> Tensor:
    """With zeros for the materials that the estimate has beyond the truth's."""
    return pad(truth, (0, max(0, shares.shape[-1] - truth.shape[-1])))


def _abundance_scores(
    shares: Tensor, order: list[int], truth: Tensor, misfits: Tensor, mask: Tensor
) -> Scores:
    count, others = len(order), sorted(set(range(shares.shape[-1])) - set(order))
    mask = mask & truth.isfinite().all(-1)
    found, wanted = _paired(shares[..., order + others], _widened(truth, shares), mask)
    errors, powers = (found - wanted).square().sum(0), wanted.square().sum(0)[:count]
    said, there = (found > PRESENT).double(), (wanted[:, :count] > PRESENT).double()
    hits, misfits = (said[:, :count] * there).sum(0), misfits[mask]
    weights = wanted[:, :count] * ~misfits.isnan()[:, None]
    return {
        "abundance_rmse": (
            (errors.sum() / count / len(found)).sqrt(),
            (errors[:count] / len(found)).sqrt(),
        ),
        "sre": (10 * (powers.sum() / errors.sum()).log10(), 10 * (powers / errors[:count]).log10()),
        "support_precision": (hits.sum() / said.sum(), hits / said.sum(0)[:count]),
        "support_recall": (hits.sum() / there.sum(), hits / there.sum(0)),
        "reconstruction_rmse": (
            misfits.nanmean().sqrt(),
            (misfits.nan_to_num() @ weights / weights.sum(0)).sqrt(),
        ),
    }


class _PixelScores(NamedTuple):
    scores: Scores
    means: tuple[Tensor, Tensor] | None  # the estimate's and the truth's, weighted alike


def _pixel_scores(
    scene: Scene, truth: Tensor, own: Tensor, order: list[int], with_means: bool
) -> _PixelScores | None:
    usable = scene.mask & truth.isfinite().all(-1)
    # A material that is nowhere has the plain mean.
    weights = (truth.double().clamp(min=0) + 1e-30).where(usable[..., None], 0)
    totals = weights.flatten(0, -2).sum(0)
    sums, means = totals.new_zeros(2, len(order)), totals.new_zeros(2, len(order), own.shape[-1])
    try:
        for rows, wanted in _true_strips(scene):
            found = own[rows] if own.ndim > 2 else own
            found = found if order == list(range(own.shape[-2])) else found[..., order, :]
            found, wanted = as_floats(found=found, wanted=wanted)
            first, second, apart = spectral_gaps(found, wanted).unbind(-1)
            gaps = torch.stack([_angles(first, second, apart), apart / own.shape[-1]], -2)
            gaps = (gaps * weights[rows][..., None, :]).where(usable[rows][..., None, None], 0)
            sums += gaps.flatten(0, -3).sum(0)
            for side, each in enumerate((found, wanted) if with_means else ()):
                means[side] += _weighted_sums(each.expand_as(found), weights[rows], usable[rows])
    except MissingTruthError:
        return None
    (angle, square), (angles, squares) = sums.sum(1) / totals.sum(), sums / totals
    means /= totals[:, None]
    return _PixelScores(
        {"pixel_angle": (angle, angles), "pixel_rmse": (square.sqrt(), squares.sqrt())},
        (means[0], means[1]) if with_means else None,
    )


def _true_strips(scene: Scene) -> Iterator[tuple[slice, Tensor]]:
    """Rows of the image and their true endmembers, which are [R, B] if they do not vary."""
    if scene.cube.ndim != 3:
        raise MissingTruthError("only one scene's per-pixel endmembers are scored")
    shared = scene.endmembers if scene.variability is None and scene.scale is None else None
    source = scene._pixel_endmembers().settled()
    for _, rows in parts_of((1, *scene.cube.shape, scene.materials or 1)):
        yield (
            rows,
            source.cut(ALL, rows).whole()[0].to(scene.cube.device) if shared is None else shared,
        )


def _angles(first: Tensor, second: Tensor, apart: Tensor) -> Tensor:
    """From the squared sides of a triangle."""
    first, second = first.sqrt(), second.sqrt()
    sines = (apart - (first - second).square()) / (4 * first * second)  # of half the angle, squared
    right = torch.full_like(sines, 0.5).where(apart != 0, 0)  # as for a spectrum of zeros
    return 2 * sines.where(first * second != 0, right).clamp(0, 1).sqrt().asin()


def _weighted_sums(own: Tensor, weights: Tensor, usable: Tensor) -> Tensor:
    """[R, B] in float64, of per-pixel endmembers [..., R, B] under weights [..., R]."""
    sums = weights.new_zeros(own.shape[-2:])
    for _, rows in parts_of((1, *own.shape)):
        part, share = own[rows][usable[rows]], weights[rows][usable[rows]]
        sums += torch.einsum("nr,nrb->rb", share.to(part.dtype), part)
    return sums


def _cheapest(costs: Tensor) -> list[int]:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(costs.cpu().numpy())[1].tolist()


def _paired(
    estimated: ArrayLike, truth: ArrayLike, mask: ArrayLike | None
) -> tuple[Tensor, Tensor]:
    found, wanted = (part.detach() for part in as_floats(estimated=estimated, truth=truth))
    checks.shape("the estimated abundances", found, *wanted.shape)
    kept = (found + wanted).isfinite().all(-1)
    if mask is not None:
        checks.shape("mask", inside := as_tensor("mask", mask), *kept.shape)
        kept &= inside.to(kept.device) != 0
    return found[kept].double(), wanted[kept].double()
