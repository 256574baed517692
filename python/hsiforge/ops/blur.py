"""Convolution along one axis, with the edge value continued beyond it."""

import math

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define


def _shape(values: Tensor, taps: Tensor, dim: int, step: int) -> list[int]:
    native.check_dtype((torch.float32,), values=values, taps=taps)
    checks.integer("dim", dim, 0, values.ndim - 1)
    if taps.ndim not in (1, 2) or taps.shape[-1] % 2 == 0:
        raise ValueError(f"taps must be a list of odd length, not {list(taps.shape)}")
    if taps.ndim == 2 and (dim == 0 or taps.shape[0] != values.shape[0]):
        raise ValueError(
            f"taps {list(taps.shape)} are not a list for each of values {list(values.shape)}"
        )
    if values.shape[dim] % checks.integer("step", step, 1):
        raise ValueError(f"step {step} does not divide the length {values.shape[dim]}")
    return [*values.shape[:dim], values.shape[dim] // step, *values.shape[dim + 1 :]]


def _run(values: Tensor, taps: Tensor, dim: int, step: int = 1) -> Tensor:
    out = new_output(values, _shape(values, taps, dim, step))
    if out.numel():
        outer = math.prod(out.shape[:dim])
        native.launch(
            "blur",
            values=values.contiguous(),
            taps=taps.contiguous(),
            out=out,
            outer=outer,
            length=values.shape[dim],
            step=step,
            inner=math.prod(out.shape[dim + 1 :]),
            radius=taps.shape[-1] // 2,
            group=outer // math.prod(taps.shape[:-1]),
        )
    return out


def _fake(values: Tensor, taps: Tensor, dim: int, step: int = 1) -> Tensor:
    return values.new_empty(_shape(values, taps, dim, step))


# Each item along the first axis may have its own taps. Of each `step` results, only the one
# in the middle, or just before it, is made.
blur = define("blur(Tensor values, Tensor taps, int dim, int step=1) -> Tensor", _run, _fake)
