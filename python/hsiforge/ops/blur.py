"""Convolution along one axis, with the edge value continued beyond it."""

import math

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output


def _check(values: Tensor, taps: Tensor, dim: int) -> None:
    native.check_dtype((torch.float32,), values=values, taps=taps)
    checks.integer("dim", dim, 0, values.ndim - 1)
    if taps.ndim != 1 or taps.shape[0] % 2 == 0:
        raise ValueError(f"taps must be a list of odd length, not {list(taps.shape)}")


def _run(values: Tensor, taps: Tensor, dim: int) -> Tensor:
    _check(values, taps, dim)
    out = new_output(values, values.shape)
    if out.numel():
        sizes = math.prod(out.shape[:dim]), out.shape[dim], math.prod(out.shape[dim + 1 :])
        native.launch("blur", values.contiguous(), taps.contiguous(), out, *sizes, len(taps) // 2)
    return out


def _fake(values: Tensor, taps: Tensor, dim: int) -> Tensor:
    _check(values, taps, dim)
    return values.new_empty(values.shape)


blur = native.define("blur(Tensor values, Tensor taps, int dim) -> Tensor", _run, _fake)
