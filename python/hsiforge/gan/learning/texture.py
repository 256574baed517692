"""Learns how far each material's codes are correlated across the real scene."""

import dataclasses
import math

import numpy as np
import torch
from torch import Tensor

from hsiforge.gan.generator import Generator
from hsiforge.gan.measures import TextureMeter, lag_sums
from hsiforge.gan.model import Pixels
from hsiforge.gan.modes import Modes

SPACINGS = (2.0, 4.5, 10.0, 24.0, 5.0)  # pixels; the last is for the modes and not the codes
REACH = 0.78  # a lattice's correlation is close to exp(-(lag / (reach * spacing))²)
LAGS = (1, 2, 3, 4, 6, 8, 12, 16)
_PRIOR_PAIRS = 5.0  # of uncorrelated pixels, which keep a rare material's estimate modest
_MOST_TEXTURED = 0.99  # the root of a white part near 0 would magnify rounding
_ROUNDS = 6
_SEEDS = (100, 101, 102)


def correlations(pixels: Pixels, codes: Tensor) -> Tensor:
    """[R, codes, lags]: of what the abundances leave unexplained of the codes."""
    codes, found = TextureMeter(pixels).unexplained(codes), []
    for share in pixels.abundances.T:
        weights = share[:, None] ** 4  # the purer, the more it is this one's
        scores = codes - (weights * codes).sum(0) / weights.sum()
        scores /= (
            ((weights * scores).square().sum(0) / weights.square().sum()).sqrt().clamp(min=1e-30)
        )
        values, pairs = pixels.image(weights * scores), pixels.image(weights)
        each = [
            lag_sums(values, lag).sum(0) / (lag_sums(pairs, lag).sum() + _PRIOR_PAIRS)
            for lag in LAGS
        ]
        found.append(torch.stack(each, -1))
    return torch.stack(found).clamp(0, 1)


def closest_variances(targets: Tensor) -> Tensor:
    """[R, lattices, codes]: the parts of a unit variance whose correlations are nearest to those."""
    from scipy.optimize import nnls

    lags = np.array(LAGS, float)[:, None]
    curves = np.exp(-((lags / (REACH * np.array(SPACINGS[:-1]))) ** 2)) / lags
    # The last column is the white part, and the heavy last row makes the parts sum to 1.
    system = np.vstack([np.pad(curves, [(0, 0), (0, 1)]), np.full(len(SPACINGS), 100.0)])
    parts = np.array(
        [nnls(system, np.append(own / lags[:, 0], 100))[0] for own in targets.flatten(0, 1).numpy()]
    )
    parts = (parts / parts.sum(1, keepdims=True))[:, :-1]
    parts *= np.minimum(1, _MOST_TEXTURED / parts.sum(1, keepdims=True).clip(1e-9))
    return torch.from_numpy(parts).view(*targets.shape[:2], -1).mT.float().contiguous()


def fit(generator: Generator, pixels: Pixels, codes: Tensor) -> Generator:
    """The generator with a texture that makes its scenes as smooth as the real one."""
    spectra, measure = generator.spectra, TextureMeter(pixels)
    assert isinstance(spectra, Modes)
    if not (wanted := measure(pixels.spectra)) > 0.02:  # white, or too small a scene to tell
        return generator
    # The network and the noise lose some correlation, and the modes have none of their own. Bisection
    # finds how much more than the scene shows makes up for that.
    found, low, high = correlations(pixels, codes), -1.0, 1.0
    maps, tried = pixels.maps(), []
    seeds = _SEEDS[: math.ceil(30_000 / len(codes))]
    for _ in range(_ROUNDS):
        middle = (low + high) / 2
        of_codes = closest_variances(_boosted(found, middle))
        of_modes = torch.full_like(of_codes[:, :1], min(max(0.6 + middle, 0), 0.95))
        variation = spectra.variation._replace(variance=torch.cat([of_codes, of_modes], 1))
        candidate = dataclasses.replace(
            generator, spectra=dataclasses.replace(spectra, variation=variation)
        )
        cubes = (candidate.render(maps, seed=seed, snr="learned").cube for seed in seeds)
        excess = sum(measure(cube[pixels.mask].double()) for cube in cubes) / len(seeds) - wanted
        tried.append((abs(excess), candidate))
        low, high = (low, middle) if excess > 0 else (middle, high)
    return min(tried, key=lambda pair: pair[0])[1]


def _boosted(correlations: Tensor, boost: float) -> Tensor:
    """From none at -1 to nearly whole at 1, where only the short lags gain."""
    if boost < 0:
        return correlations * (1 + boost)
    near = torch.exp(-((torch.tensor(LAGS) / (REACH * SPACINGS[1])) ** 2))
    return correlations + boost * (1 - correlations) * near
