"""Total variation."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind
from hsiforge.ops import native
from hsiforge.ops.memory import new_output

MAX_AXES = 6
_PIECE = 1 << 15  # elements
_MAX_PIECES = 1024


def total_variation(x: ArrayLike, dim: int | Sequence[int] = -1) -> Any:
    """The sum of |differences| between neighbours along `dim`, or along each of several.

    For a cube, -1 is the bands and (-3, -2) the image. Differentiable, with slope 0 at a tie.
    """
    (values,) = as_floats(x=x)
    dims = list(dim) if isinstance(dim, list | tuple | range) else [dim]
    return in_kind(_total_variation(values, _checked_dims(values, dims)), x)


def _checked_dims(x: Tensor, dims: Sequence[object]) -> list[int]:
    native.check_dtype(x=x)
    if x.ndim == 0:
        raise ValueError("x must have at least one axis")
    axes = [checks.integer("dim", dim, -x.ndim, x.ndim - 1) % x.ndim for dim in dims]
    if not 1 <= len(set(axes)) == len(axes) <= MAX_AXES:
        raise ValueError(f"dim must name from 1 to {MAX_AXES} different axes, not {list(dims)}")
    return axes


def _axis_words(x: Tensor, dims: Sequence[int]) -> list[int]:
    axes = [dim for dim in _checked_dims(x, dims) if x.shape[dim] > 1]
    words = [math.prod(x.shape[start:]) for dim in axes for start in (dim + 1, dim)]
    return [x.numel(), len(axes), *words, *[0] * (2 * MAX_AXES - len(words))]


def _run(x: Tensor, dims: Sequence[int]) -> Tensor:
    words = _axis_words(x, dims)
    pieces = min(_MAX_PIECES, -(-x.numel() // _PIECE))
    partials = x.new_empty(pieces, dtype=torch.float64)
    if pieces:
        native.launch("total_variation", x.contiguous(), partials, pieces, *words)
    return partials.sum().to(x.dtype)


def _fake(x: Tensor, dims: Sequence[int]) -> Tensor:
    _checked_dims(x, dims)
    return x.new_empty(())


def _run_gradient(x: Tensor, upstream: Tensor, dims: Sequence[int]) -> Tensor:
    words = _axis_words(x, dims)
    native.check_dtype(x=x, upstream=upstream)
    checks.shape("upstream", upstream)
    gradient = new_output(x, x.shape)
    if x.numel():
        native.launch("total_variation_gradient", x.contiguous(), upstream, gradient, *words)
    return gradient


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    return _gradient(*ctx.saved_tensors, upstream, *ctx.settings), None


def _backward_of_gradient(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
    x, upstream = ctx.saved_tensors
    slopes = _gradient(x, torch.ones_like(upstream), *ctx.settings)
    return torch.zeros_like(x), (outer * slopes).sum(), None


_total_variation = native.define(
    "total_variation(Tensor x, int[] dims) -> Tensor", _run, _fake, _backward
)
_gradient = native.define(
    "total_variation_gradient(Tensor x, Tensor upstream, int[] dims) -> Tensor",
    _run_gradient,
    lambda x, upstream, dims: x.new_empty(x.shape),
    _backward_of_gradient,
)
