"""Gaussian noise whose bands are correlated, by a factor to the power of their distance."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.draw import Stream
from hsiforge.ops.noise import check_levels
from hsiforge.ops.registration import define

MAX_BANDS = 10_000


def chain(correlation: float) -> tuple[float, float]:
    """Each band is the first times the band before, and the second times new noise."""
    return correlation, (1 - correlation**2) ** 0.5


def _check(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int,
    gain: Tensor | None,
    chains: Tensor,
) -> None:
    native.check_optional("cube", cube, torch.float32, "scenes", "height", "width", "bands")
    checks.integer("bands", cube.shape[3], 0, MAX_BANDS)
    check_levels(list(cube.shape), sigma, photon, gain)
    native.check_scenes(scenes, cube.shape[0], seed)
    native.check_optional("chains", chains, torch.float32, cube.shape[0], 2)


def _run(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int,
    gain: Tensor | None,
    chains: Tensor,
) -> None:
    _check(cube, sigma, photon, scenes, seed, first_row, gain, chains)
    count, height, width, bands = cube.shape
    if cube.numel():
        native.launch(
            "add_correlated_noise",
            cube=cube,
            sigma=sigma.contiguous(),
            photon=native.contiguous(photon),
            gain=native.contiguous(gain),
            scenes=scenes.contiguous(),
            count=count,
            pixels=height * width,
            bands=bands,
            seed=seed,
            origin=native.origin_of(first_row, width, noisy=False),
            chains=chains.contiguous(),
            stage=int(Stream.CORRELATED_NOISE),
        )


# As `add_noise_`, with each scene's `chain`.
add_correlated_noise_ = define(
    "add_correlated_noise_(Tensor(a!) cube, Tensor sigma, Tensor? photon, Tensor scenes, "
    "SymInt seed, SymInt first_row, Tensor? gain, Tensor chains) -> ()",
    _run,
    _check,
)
