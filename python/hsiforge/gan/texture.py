"""Learns the spatial correlation of each material's leading codes from the real scene."""

import dataclasses

import torch
from torch import Tensor

from hsiforge.gan.default_preset import DefaultModel
from hsiforge.gan.generator import Generator, Texture
from hsiforge.gan.model import Pixels
from hsiforge.gan.realism import TextureMeter, lag_sums
from hsiforge.ops.render import OCTAVES, TEXTURED_CODES

_LAGS = (1, 2, 3, 4, 6, 8)  # pixels
# Wider lattices would leave a scene of 100 pixels too few independent patches to show the spread.
_SPACINGS = (1.5, 2.0, 2.7, 3.6, 4.8, 6.5, 9.0)
_STEPS = 50  # of the grid on which each octave's part of the variance is sought
REACH = 0.78  # a lattice's correlation is close to exp(-(lag / (reach * spacing))²)
_PRIOR_PAIRS = 5.0  # of uncorrelated pixels, which keep a rare material's estimate modest
_ROUNDS = 6
_SEEDS = (100, 101, 102)


def correlations(pixels: Pixels, model: DefaultModel) -> Tensor:
    """[R, codes, lags]: of the real residuals along each material's leading components."""
    found = []
    for material, basis in enumerate(model.bases[:, :TEXTURED_CODES]):
        weights = pixels.abundances[:, material, None] ** 4  # the purer, the more it is this one's
        scores = model.residuals @ basis.T
        scores = scores - (weights * scores).sum(0) / weights.sum()
        scores /= (
            ((weights * scores).square().sum(0) / weights.square().sum()).sqrt().clamp(min=1e-30)
        )
        values, pairs = pixels.image(weights * scores), pixels.image(weights)
        found.append(
            torch.stack(
                [
                    lag_sums(values, lag).sum(0) / (lag_sums(pairs, lag).sum() + _PRIOR_PAIRS)
                    for lag in _LAGS
                ],
                -1,
            )
        )
    return torch.stack(found).clamp(0, 1)


def closest_texture(targets: Tensor, importance: Tensor) -> Texture:
    """The lattices nearest to the correlations [R, codes, lags], codes weighted by [R, codes]."""
    lags = torch.tensor(_LAGS).double()
    spacings = torch.combinations(torch.tensor(_SPACINGS).double(), OCTAVES)
    parts = torch.cartesian_prod(*[torch.arange(_STEPS + 1)] * OCTAVES)
    parts = parts[parts.sum(1) <= _STEPS].double() / _STEPS
    curves = parts @ torch.exp(-((lags / (REACH * spacings[..., None])) ** 2))
    misfits = torch.cdist((targets / lags).flatten(0, 1), (curves / lags).flatten(0, 1)).square()
    misfit, part = misfits.view(*importance.shape, len(spacings), len(parts)).min(-1)
    choice = (misfit * importance[..., None]).sum(1).argmin(1)
    chosen = part[torch.arange(len(choice)), :, choice]
    return Texture(spacings[choice].float(), parts[chosen].mT.float().contiguous())


def fit(generator: Generator, pixels: Pixels, model: DefaultModel) -> Generator:
    """The generator with a texture that makes its scenes as smooth as the real one."""
    measure = TextureMeter(pixels)
    wanted = measure(pixels.spectra)
    if not wanted > 0.02:  # white, or too small a scene to tell
        return generator
    found = correlations(pixels, model)
    importance = model.bases[:, :TEXTURED_CODES].square().sum(-1)
    # The network and the untextured codes lose some correlation, so the codes need more than the
    # scene shows. Bisection finds the power of their correlations that makes up for it.
    low, high = -5.0, 3.0
    maps, tried = pixels.maps(), []
    for _ in range(_ROUNDS):
        middle = (low + high) / 2
        texture = closest_texture(found ** (2**middle), importance)
        candidate = dataclasses.replace(generator, texture=texture)
        cubes = (candidate.render(maps, seed=seed).cube for seed in _SEEDS)
        excess = sum(measure(cube[pixels.mask].double()) for cube in cubes) / len(_SEEDS) - wanted
        tried.append((abs(excess), candidate))
        low, high = (middle, high) if excess > 0 else (low, middle)
    return min(tried, key=lambda pair: pair[0])[1]
