"""Linear mixing."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_output, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import batch_first, define, sum_of_parts

_NAMES = ("abundances", -2, "materials"), ("cube", -1, "bands")  # of mix, and of its transpose


@answers_in_kind
def mix(abundances: ArrayLike, endmembers: ArrayLike, out: Array | None = None) -> Array:
    """The sum of endmembers weighted by abundances [..., R], as spectra [..., B].

    `endmembers` is [R, B], or [..., R, B] with one leading axis for each of the abundances', as
    long or of length 1: so one matrix per pixel, or [N, 1, 1, R, B] for one per scene. The weights
    need not lie on the simplex. Differentiable in both, any number of times, unless `out` is given.
    """
    weights, spectra = as_floats(abundances=abundances, endmembers=endmembers)
    if out is None:
        return in_kind(_mix(weights, spectra), abundances, endmembers)
    native.refuse_gradients_with_out(weights, spectra, target := as_output(out))
    _mix_out(weights, spectra, target)
    return out


def result_shape(values: Tensor, endmembers: Tensor, transposed: bool = False) -> list[int]:
    if not (transposed and _widens(values, endmembers)):
        named = {_NAMES[transposed][0]: values, "endmembers": endmembers}
        native.check_dtype(native.FLOATS, **named)
    return _result_shape(values.shape, endmembers.shape, transposed)


def _widens(cube: Tensor, endmembers: Tensor) -> bool:
    return cube.dtype is torch.float32 and endmembers.dtype is torch.float64


def _result_shape(values: Sequence[int], endmembers: Sequence[int], transposed: bool) -> list[int]:
    name, axis, unit = _NAMES[transposed]
    if len(values) < 1 or len(endmembers) < 2:
        raise ValueError(
            f"{name} must be [..., {unit}] and endmembers [..., materials, bands], "
            f"not {list(values)} and {list(endmembers)}"
        )
    if values[-1] != endmembers[axis]:
        raise ValueError(
            f"{name} has {values[-1]} {unit} but endmembers has {endmembers[axis]}; "
            f"endmembers {list(endmembers)} is read as [..., materials, bands]"
        )
    pixels, matrices = values[:-1], endmembers[:-2]
    # Not NumPy's alignment from the right, which would pair [N, R, B] with an image's columns.
    if matrices and (
        len(matrices) != len(pixels)
        or any(have != 1 and have != want for have, want in zip(matrices, pixels, strict=True))
    ):
        raise ValueError(
            f"endmembers has leading axes {list(matrices)} but {name} has {list(pixels)}; "
            "give none, or one for each that is as long or of length 1"
        )
    return [*pixels, endmembers[-2 if transposed else -1]]


def _own_axes(matrices: Sequence[int]) -> int:
    """How many leading axes tell the matrices apart; the pixels along the rest share one."""
    own = len(matrices)
    while own and matrices[own - 1] == 1:
        own -= 1
    return own


class _Plan(NamedTuple):
    result: tuple[int, ...]
    spread: tuple[int, ...] | None  # the shape that the endmembers must be expanded to
    sizes: dict[str, int]


@lru_cache(maxsize=256)
def _plan(values: torch.Size, endmembers: torch.Size, transposed: bool) -> _Plan:
    result = tuple(_result_shape(values, endmembers, transposed))
    pixels, own = values[:-1], _own_axes(endmembers[:-2])
    spread = None if endmembers[:own] == pixels[:own] else (*pixels[:own], *endmembers[own:])
    sizes = {"pixels": math.prod(pixels), "group": math.prod(pixels[own:])}
    return _Plan(result, spread, sizes | {"materials": endmembers[-2], "bands": endmembers[-1]})


def run_kernel(
    kernel: str, values: Tensor, endmembers: Tensor, out: Tensor | None, **more: Any
) -> Tensor:
    """One whose arguments are the fields of MixArgs and then `more`, into `out` or a new tensor."""
    transposed = kernel == "mix_transposed"
    if values.dtype is not endmembers.dtype or values.dtype not in native.FLOATS:
        result_shape(values, endmembers, transposed)
        kernel += "_widening"
    result, spread, sizes = _plan(values.shape, endmembers.shape, transposed)
    out = new_output(values, result, endmembers.dtype) if out is None else out
    if 0 in sizes.values():
        return out.zero_()
    matrices = endmembers if spread is None else endmembers.expand(spread)
    native.launch(
        kernel,
        input=values.contiguous(),
        endmembers=matrices.contiguous(),
        out=out,
        **sizes,
        **more,
    )
    return out


def _check_out(abundances: Tensor, endmembers: Tensor, out: Tensor) -> None:
    checks.shape("out", out, *result_shape(abundances, endmembers))
    native.check_dtype(abundances=abundances, out=out)


def _run_out(abundances: Tensor, endmembers: Tensor, out: Tensor) -> None:
    _check_out(abundances, endmembers, out)
    inputs = abundances, endmembers
    native.write_into(out, inputs, partial(run_kernel, "mix", *inputs))


def _outer_sums(weights: Tensor, spectra: Tensor, shape: torch.Size) -> Tensor:
    """The outer products of each pixel's weights and spectrum, summed down to `shape`."""
    pixels, own = weights.shape[:-1], _own_axes(shape[:-2])
    if own == len(pixels):
        return _mix(weights[..., None], spectra[..., None, None, :]).sum_to_size(shape)
    with runtime.without_autocast():
        sums = weights.flatten(own, -2).mT @ spectra.flatten(own, -2)
    return sums.reshape(*pixels[:own], *shape[own:]).sum_to_size(shape)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
    abundances, endmembers = ctx.saved_tensors
    return (
        mix_transposed(gradient, endmembers) if ctx.needs_input_grad[0] else None,
        _outer_sums(abundances, gradient, endmembers.shape) if ctx.needs_input_grad[1] else None,
    )


def _backward_transposed(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
    (cube, endmembers), needed = ctx.saved_tensors, ctx.needs_input_grad
    return (
        _mix(gradient, endmembers).to(cube.dtype) if needed[0] else None,
        _outer_sums(gradient, cube.to(gradient.dtype), endmembers.shape) if needed[1] else None,
    )


def _jvp(
    transposed: bool, ctx: Any, of_values: Tensor | None, of_matrices: Tensor | None
) -> Tensor:
    (values, endmembers), op = ctx.saved_tensors, mix_transposed if transposed else _mix
    return sum_of_parts(
        None if of_values is None else op(of_values, endmembers),
        None if of_matrices is None else op(values, of_matrices),
    )


def _vmap(
    transposed: bool, size: int, axes: Sequence[int | None], values: Tensor, endmembers: Tensor
) -> tuple[Tensor, int]:
    values = batch_first(values, axes[0], size)
    if axes[1] is not None or endmembers.ndim > 2:
        endmembers = batch_first(endmembers, axes[1])
    if endmembers.ndim == 3:
        endmembers = endmembers[:, *[None] * (values.ndim - 2)]
    return (mix_transposed if transposed else _mix)(values, endmembers), 0


_mix = define(
    "mix(Tensor abundances, Tensor endmembers) -> Tensor",
    lambda abundances, endmembers: run_kernel("mix", abundances, endmembers, None),
    lambda abundances, endmembers: abundances.new_empty(result_shape(abundances, endmembers)),
    _backward,
    partial(_jvp, False),
    vmap=partial(_vmap, False),
)
_mix_out = define(
    "mix_out(Tensor abundances, Tensor endmembers, Tensor(a!) out) -> ()", _run_out, _check_out
)
# A float32 cube may meet float64 endmembers, and is then summed in float64.
mix_transposed = define(
    "mix_transposed(Tensor cube, Tensor endmembers) -> Tensor",
    lambda cube, endmembers: run_kernel("mix_transposed", cube, endmembers, None),
    lambda cube, endmembers: endmembers.new_empty(result_shape(cube, endmembers, transposed=True)),
    _backward_transposed,
    partial(_jvp, True),
    vmap=partial(_vmap, True),
)
