"""The noise that a generator learned from its real scene, on the scene's final bands."""

import numpy as np
import torch
from torch import Tensor

from hsiforge.gan.parts import Noise
from hsiforge.stages.endmembers.learned import Learned
from hsiforge.stages.plan import Plan
from hsiforge.stages.sensor.bands import Bands


def learned_noise(plan: Plan) -> Noise:
    if (endmembers := plan.stage(Learned)) is None:
        raise ValueError("snr = 'learned' needs learned endmembers; give a number of decibels")
    generator = endmembers.trained
    sigma, photon = generator.learned_noise()
    levels, wavelengths = np.stack([sigma.double().square(), photon]), generator.wavelengths
    if (bands := plan.stage(Bands)) is not None:
        wavelengths, responses = bands.made
        levels = np.einsum("lb,bc->lc", levels, responses.double().square().numpy())
    # A user's stage may have changed the bands too, in some way that only their wavelengths tell.
    known = wavelengths is not None and plan.wavelengths is not None
    old, new = (
        _places(own if known else None, count)
        for own, count in ((wavelengths, levels.shape[1]), (plan.wavelengths, plan.bands))
    )
    if not np.array_equal(old, new):
        order = old.argsort()
        levels = np.stack([np.interp(new, old[order], each[order]) for each in levels])
    return Noise(torch.from_numpy(np.sqrt(levels[0])).float(), torch.from_numpy(levels[1]).float())


def _places(wavelengths: Tensor | None, count: int) -> np.ndarray:
    return np.linspace(0, 1, count) if wavelengths is None else wavelengths.double().numpy()
