"""Gaussian noise, the same that the fused renders add."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define


def check_levels(
    cube: list[int], sigma: Tensor | None, photon: Tensor | None, gain: Tensor | None
) -> None:
    """For a cube of that shape."""
    native.check_optional("sigma", sigma, torch.float32, cube[0], cube[3])
    native.check_optional("photon", photon, torch.float32, cube[0], cube[3])
    native.check_optional("gain", gain, torch.float32, *cube[:3])


def _check(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
    gain: Tensor | None = None,
) -> None:
    checks.shape("cube", cube, "scenes", "height", "width", "bands")
    native.check_dtype((torch.float32,), cube=cube)
    check_levels(list(cube.shape), sigma, photon, gain)
    native.check_scenes(scenes, cube.shape[0], seed)


def _run(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
    gain: Tensor | None = None,
) -> None:
    _check(cube, sigma, photon, scenes, seed, first_row, gain)
    count, height, width, bands = cube.shape
    if cube.numel():
        native.launch(
            "add_noise",
            cube=cube,
            sigma=sigma.contiguous(),
            photon=native.contiguous(photon),
            gain=native.contiguous(gain),
            scenes=scenes.contiguous(),
            count=count,
            pixels=height * width,
            bands=bands,
            seed=seed,
            origin=native.origin_of(first_row, width),
        )


# The variance is sigma² + photon × signal, each given for every scene and band, times the square of
# each pixel's gain.
add_noise_ = define(
    "add_noise_(Tensor(a!) cube, Tensor sigma, Tensor? photon, Tensor scenes, SymInt seed, "
    "SymInt first_row=0, Tensor? gain=None) -> ()",
    _run,
    _check,
)
