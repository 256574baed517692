"""Gaussian noise, the same that the fused render adds."""

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.registration import define


def _check(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
) -> None:
    checks.shape("cube", cube, "scenes", "height", "width", "bands")
    for name, level in ("sigma", sigma), ("photon", photon):
        if level is not None:
            native.check_dtype((torch.float32,), **{"cube": cube, name: level})
            checks.shape(name, level, cube.shape[0], cube.shape[3])
    native.check_scenes(scenes, cube.shape[0], seed)


def _run(
    cube: Tensor,
    sigma: Tensor,
    photon: Tensor | None,
    scenes: Tensor,
    seed: int,
    first_row: int = 0,
) -> None:
    _check(cube, sigma, photon, scenes, seed)
    count, height, width, bands = cube.shape
    if cube.numel():
        native.launch(
            "add_noise",
            cube=cube,
            sigma=sigma.contiguous(),
            photon=native.contiguous(photon),
            scenes=scenes.contiguous(),
            count=count,
            pixels=height * width,
            bands=bands,
            seed=seed,
            origin=native.origin_of(first_row, width),
        )


# The variance is sigma² + photon × signal, each given for every scene and band.
add_noise_ = define(
    "add_noise_(Tensor(a!) cube, Tensor sigma, Tensor? photon, Tensor scenes, SymInt seed, "
    "SymInt first_row=0) -> ()",
    _run,
    _check,
)
