"""Total variation."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

MAX_AXES = 6
_PIECE = 1 << 15  # elements
_MAX_PIECES = 1024


@answers_in_kind
def total_variation(x: ArrayLike, dim: int | Sequence[int] = -1) -> Array:
    """The sum of |differences| between neighbours along `dim`, or along each of several.

    It is one number, in the unit of `x`. For a cube [H, W, B], -1 is the bands and (-3, -2) the
    image. Differentiable, with slope 0 at a tie.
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


def _axes(x: Tensor, dims: Sequence[int]) -> dict[str, Any]:
    axes = [dim for dim in _checked_dims(x, dims) if x.shape[dim] > 1]
    unused = [0] * (MAX_AXES - len(axes))
    return {
        "size": x.numel(),
        "axis_count": len(axes),
        "stride": [math.prod(x.shape[dim + 1 :]) for dim in axes] + unused,
        "period": [math.prod(x.shape[dim:]) for dim in axes] + unused,
    }


def _run(x: Tensor, dims: Sequence[int]) -> Tensor:
    axes = _axes(x, dims)
    pieces = min(_MAX_PIECES, -(-x.numel() // _PIECE))
    partials = x.new_empty(pieces, dtype=torch.float64)
    if pieces:
        native.launch("total_variation", x=x.contiguous(), partials=partials, pieces=pieces, **axes)
    return partials.sum().to(x.dtype)


def _fake(x: Tensor, dims: Sequence[int]) -> Tensor:
    _checked_dims(x, dims)
    return x.new_empty(())


def _run_gradient(x: Tensor, upstream: Tensor, dims: Sequence[int]) -> Tensor:
    axes = _axes(x, dims)
    native.check_dtype(x=x, upstream=upstream)
    checks.shape("upstream", upstream)
    gradient = new_output(x, x.shape)
    if x.numel():
        native.launch(
            "total_variation_gradient",
            x=x.contiguous(),
            upstream=upstream,
            gradient=gradient,
            **axes,
        )
    return gradient


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
    return _gradient(*ctx.saved_tensors, upstream, *ctx.settings), None


def _slopes(ctx: Any) -> Tensor:
    x = ctx.saved_tensors[0]
    return _gradient(x, x.new_ones(()), *ctx.settings)


def _jvp(ctx: Any, tangent: Tensor, _: None) -> Tensor:
    return (_slopes(ctx) * tangent).sum()


def _backward_of_gradient(ctx: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
    return torch.zeros_like(ctx.saved_tensors[0]), (outer * _slopes(ctx)).sum(), None


def _jvp_of_gradient(ctx: Any, of_x: Tensor, of_upstream: Tensor | None, _: None) -> Tensor:
    return torch.zeros_like(of_x) if of_upstream is None else _slopes(ctx) * of_upstream


_total_variation = define(
    "total_variation(Tensor x, int[] dims) -> Tensor", _run, _fake, _backward, _jvp
)
_gradient = define(
    "total_variation_gradient(Tensor x, Tensor upstream, int[] dims) -> Tensor",
    _run_gradient,
    lambda x, upstream, dims: x.new_empty(x.shape),
    _backward_of_gradient,
    _jvp_of_gradient,
)
