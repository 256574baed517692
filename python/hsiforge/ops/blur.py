"""Convolution of images along both axes, with the edge value continued beyond it."""

import math

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _shape(images: Tensor, taps: Tensor, step: int = 1) -> list[int]:
    native.check_dtype((torch.float32,), images=images, taps=taps)
    if images.ndim < 3:
        raise ValueError(f"images must be [count, height, width, ...], not {list(images.shape)}")
    count, height, width, *rest = images.shape
    checks.shape("taps", taps, 1 if taps.shape[:1] == (1,) else count, "taps")
    if taps.shape[1] % 2 == 0:
        raise ValueError(f"taps must be odd in number, not {taps.shape[1]}")
    if height % checks.integer("step", step, 1) or width % step:
        raise ValueError(f"step {step} does not divide the size {height}×{width}")
    return [count, height // step, width // step, *rest]


def _run(images: Tensor, taps: Tensor, step: int = 1) -> Tensor:
    out = new_output(images, _shape(images, taps, step))
    if out.numel():
        native.launch(
            "blur",
            values=images.contiguous(),
            taps=taps.contiguous(),
            out=out,
            spare=images.new_empty(out.numel() * step),  # which a CPU never touches
            count=len(images),
            kinds=len(taps),
            height=images.shape[1],
            width=images.shape[2],
            inner=math.prod(images.shape[3:]),
            radius=taps.shape[1] // 2,
            step=step,
        )
    return out


# Images [N, H, W, ...] with taps [N or 1, T]. Of each square of `step` on a side, only the result in the
# middle, or just before it, is made.
blur = define(
    "blur(Tensor images, Tensor taps, int step=1) -> Tensor",
    _run,
    lambda images, *rest: images.new_empty(_shape(images, *rest)),
)
