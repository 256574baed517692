"""The point-spread function, applied to a scene and to its truth."""

import math
from functools import partial

import torch
from torch import Tensor

from hsiforge.core.scene import Scene
from hsiforge.ops.blur import blur
from hsiforge.sensor.bands import SIGMAS_PER_FWHM

MAX_BLUR = 64.0  # pixels


def gaussian_taps(fwhm: float) -> Tensor:
    sigma = max(fwhm / SIGMAS_PER_FWHM, 1e-3)
    reach = math.ceil(3.5 * sigma)
    taps = torch.exp(-0.5 * (torch.arange(-reach, reach + 1, dtype=torch.float64) / sigma) ** 2)
    return (taps / taps.sum()).float()


def blur_scenes(scenes: Scene, fwhm: float) -> Scene:
    """A batch [N, ...] seen through a Gaussian of that full width, in pixels.

    The abundances are blurred too. Scales and per-pixel endmembers become their means over the
    footprint, weighted by abundance, so that they still mix into a linear scene's cube.
    """
    assert scenes.abundances is not None
    taps = gaussian_taps(fwhm).to(scenes.cube.device)
    mean = partial(_footprint_mean, taps, scenes.abundances)
    return scenes.replace(
        cube=_blur_images(scenes.cube, taps),
        abundances=_blur_images(scenes.abundances, taps),
        scale=None if scenes.scale is None else mean(scenes.scale[..., None])[..., 0],
        variability=scenes.variability_after(mean),
    )


def _blur_images(images: Tensor, taps: Tensor) -> Tensor:
    return blur(blur(images, taps, 1), taps, 2)


def _footprint_mean(taps: Tensor, abundances: Tensor, values: Tensor) -> Tensor:
    shares = _blur_images(abundances, taps)[..., None]
    return torch.where(
        shares > 1e-20, _blur_images(abundances[..., None] * values, taps) / shares, values
    )
