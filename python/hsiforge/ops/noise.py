"""White Gaussian noise, the same that the fused render adds."""

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.ops import native


def _check(cube: Tensor, sigma: Tensor, scenes: Tensor, seed: int) -> None:
    native.check_dtype((torch.float32,), cube=cube, sigma=sigma)
    checks.shape("cube", cube, "scenes", "height", "width", "bands")
    checks.shape("sigma", sigma, cube.shape[0])
    native.check_scenes(scenes, cube.shape[0], seed)


def _run(cube: Tensor, sigma: Tensor, scenes: Tensor, seed: int) -> None:
    _check(cube, sigma, scenes, seed)
    count, height, width, bands = cube.shape
    if cube.numel():
        inputs = cube, sigma.contiguous(), scenes.contiguous()
        native.launch("add_noise", *inputs, count, height * width, bands, seed)


add_noise_ = native.define(
    "add_noise_(Tensor(a!) cube, Tensor sigma, Tensor scenes, SymInt seed) -> ()", _run, _check
)
