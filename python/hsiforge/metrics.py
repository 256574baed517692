"""How close an unmixing is to the truth. Pixels with a NaN, or False in `mask`, are left out."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, as_tensor, device_of, in_kind
from hsiforge.core.scene import Scene
from hsiforge.ops.mix import mix
from hsiforge.unmix.blocks import Blocks


class Score(NamedTuple):
    """NaN where the scene has no truth to compare with."""

    spectral_angle: float  # the mean over materials, in radians
    abundance_rmse: float
    sre: float  # dB
    reconstruction_rmse: float
    order: list[int]  # the estimated material that each true one is matched with


@runtime.isolated
def spectral_angle(first: ArrayLike, second: ArrayLike) -> Any:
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
    """The order of estimated endmembers [R, B] that has the least mean angle to the true ones."""
    found, wanted = (part.detach().cpu() for part in as_floats(estimated=estimated, truth=truth))
    checks.shape("the true endmembers", wanted, "materials", "bands")
    checks.shape("the estimated endmembers", found, *wanted.shape)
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


@runtime.isolated
def reconstruction_rmse(
    cube: ArrayLike, endmembers: ArrayLike, abundances: ArrayLike, mask: ArrayLike | None = None
) -> float:
    """The root mean square difference between a cube and the linear mixture."""
    blocks = Blocks(cube, mask, device_of(cube, endmembers, abundances))
    spectra, shares = (
        part.detach().to(blocks.device, blocks.dtype)
        for part in as_floats(endmembers=endmembers, abundances=abundances)
    )
    checks.shape("endmembers", spectra, "materials", blocks.bands)
    checks.shape("abundances", shares, *blocks.pixels, len(spectra))
    shares, total, count = shares.reshape(-1, len(spectra)), 0.0, 0
    for block in blocks:
        errors = mix(shares[: len(block)], spectra).sub_(block.detach()).norm(dim=1).double()
        errors, shares = errors[errors.isfinite()], shares[len(block) :]
        total, count = total + float(errors.square().sum()), count + len(errors)
    return math.sqrt(total / count / blocks.bands) if count else math.nan


@runtime.isolated
def score(scene: Scene, endmembers: ArrayLike, abundances: ArrayLike) -> Score:
    """All four figures on the scene's usable pixels, after matching materials by their angles, or by
    their abundances if the scene has no endmembers. An estimate must cover every such pixel."""
    spectra, shares = (
        part.detach().to(scene.cube.device)
        for part in as_floats(endmembers=endmembers, abundances=abundances)
    )
    misfit = reconstruction_rmse(scene.cube, spectra, shares, scene.mask)
    if gaps := int((scene.mask & ~shares.isfinite().all(-1)).sum()):
        raise ValueError(f"the abundances are NaN or infinite in {gaps} usable pixels")
    order, angle, errors = list(range(len(spectra))), math.nan, [math.nan] * 2
    if scene.endmembers is not None:
        order = match(spectra, scene.endmembers)
        angle = float(spectral_angle(spectra[order].double(), scene.endmembers).mean())
    elif scene.abundances is not None:
        found, wanted = _paired(shares, scene.abundances, scene.mask)
        order = _cheapest(-wanted.T @ found)
    if scene.abundances is not None:
        errors = [
            each(shares[..., order], scene.abundances, scene.mask) for each in (abundance_rmse, sre)
        ]
    return Score(angle, errors[0], errors[1], misfit, order)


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
