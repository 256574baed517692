"""Linear mixing."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge import checks
from hsiforge.arrays import Array, ArrayLike, as_floats, as_output, in_kind
from hsiforge.ops import native


def mix(abundances: ArrayLike, endmembers: ArrayLike, out: Array | None = None) -> Any:
    """The sum of endmembers weighted by abundances [..., R], as spectra [..., B].

    `endmembers` is [R, B], or [..., R, B] with one leading axis for each of the abundances', as
    long or of length 1: so one matrix per pixel, or [N, 1, 1, R, B] for one per scene. The weights
    need not lie on the simplex. Differentiable in both, any number of times, unless `out` is given.
    """
    weights, spectra = as_floats(abundances=abundances, endmembers=endmembers)
    if out is None:
        return in_kind(_mix(weights, spectra), abundances, endmembers)
    native.refuse_gradients_with_out(weights, spectra)
    _mix_out(weights, spectra, as_output(out))
    return out


def result_shape(values: Tensor, endmembers: Tensor, transposed: bool = False) -> list[int]:
    name, axis, unit = ("cube", -1, "bands") if transposed else ("abundances", -2, "materials")
    native.check_dtype(native.FLOATS, **{name: values, "endmembers": endmembers})
    if values.ndim < 1 or endmembers.ndim < 2:
        raise ValueError(
            f"{name} must be [..., {unit}] and endmembers [..., materials, bands], "
            f"not {list(values.shape)} and {list(endmembers.shape)}"
        )
    if values.shape[-1] != endmembers.shape[axis]:
        raise ValueError(
            f"{name} has {values.shape[-1]} {unit} but endmembers has {endmembers.shape[axis]}; "
            f"endmembers {list(endmembers.shape)} is read as [..., materials, bands]"
        )
    pixels, matrices = values.shape[:-1], endmembers.shape[:-2]
    # Not NumPy's alignment from the right, which would pair [N, R, B] with an image's columns.
    if matrices and (
        len(matrices) != len(pixels)
        or any(have != 1 and have != want for have, want in zip(matrices, pixels, strict=True))
    ):
        raise ValueError(
            f"endmembers has leading axes {list(matrices)} but {name} has {list(pixels)}; "
            "give none, or one for each that is as long or of length 1"
        )
    return [*pixels, endmembers.shape[-2 if transposed else -1]]


def _own_axes(matrices: Sequence[int]) -> int:
    """How many leading axes tell the matrices apart; the pixels along the rest share one."""
    own = len(matrices)
    while own and matrices[own - 1] == 1:
        own -= 1
    return own


def kernel_arguments(values: Tensor, endmembers: Tensor, out: Tensor) -> list[native.Word]:
    """The fields of MixArgs."""
    pixels, matrix = values.shape[:-1], endmembers.shape[-2:]
    own = _own_axes(endmembers.shape[:-2])
    if endmembers.shape[:own] != pixels[:own]:
        endmembers = endmembers.expand(*pixels[:own], *endmembers.shape[own:])
    sizes = math.prod(pixels), math.prod(pixels[own:]), *matrix
    return [values.contiguous(), endmembers.contiguous(), out, *sizes]


def _fill(kernel: str, values: Tensor, endmembers: Tensor, out: Tensor) -> Tensor:
    if values.numel() == 0 or out.numel() == 0:
        return out.zero_()
    native.launch(kernel, *kernel_arguments(values, endmembers, out))
    return out


def _run(abundances: Tensor, endmembers: Tensor) -> Tensor:
    out = native.new_output(abundances, result_shape(abundances, endmembers))
    return _fill("mix", abundances, endmembers, out)


def _run_transposed(cube: Tensor, endmembers: Tensor) -> Tensor:
    out = native.new_output(cube, result_shape(cube, endmembers, transposed=True))
    return _fill("mix_transposed", cube, endmembers, out)


def _check_out(abundances: Tensor, endmembers: Tensor, out: Tensor) -> None:
    checks.shape("out", out, *result_shape(abundances, endmembers))
    native.check_dtype(abundances=abundances, out=out)


def _run_out(abundances: Tensor, endmembers: Tensor, out: Tensor) -> None:
    _check_out(abundances, endmembers, out)
    inputs = abundances, endmembers
    native.write_into(out, inputs, lambda target: _fill("mix", *inputs, target))


def _outer_sums(weights: Tensor, spectra: Tensor, shape: torch.Size) -> Tensor:
    """The outer products of each pixel's weights and spectrum, summed down to `shape`."""
    pixels, own = weights.shape[:-1], _own_axes(shape[:-2])
    if own == len(pixels):
        return _mix(weights[..., None], spectra[..., None, None, :]).sum_to_size(shape)
    sums = weights.flatten(own, -2).mT @ spectra.flatten(own, -2)
    return sums.reshape(*pixels[:own], *shape[own:]).sum_to_size(shape)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
    abundances, endmembers = ctx.saved_tensors
    return (
        mix_transposed(gradient, endmembers) if ctx.needs_input_grad[0] else None,
        _outer_sums(abundances, gradient, endmembers.shape) if ctx.needs_input_grad[1] else None,
    )


def _backward_transposed(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
    cube, endmembers = ctx.saved_tensors
    return (
        _mix(gradient, endmembers) if ctx.needs_input_grad[0] else None,
        _outer_sums(gradient, cube, endmembers.shape) if ctx.needs_input_grad[1] else None,
    )


_mix = native.define(
    "mix(Tensor abundances, Tensor endmembers) -> Tensor",
    _run,
    lambda abundances, endmembers: abundances.new_empty(result_shape(abundances, endmembers)),
    _backward,
)
_mix_out = native.define(
    "mix_out(Tensor abundances, Tensor endmembers, Tensor(a!) out) -> ()", _run_out, _check_out
)
mix_transposed = native.define(
    "mix_transposed(Tensor cube, Tensor endmembers) -> Tensor",
    _run_transposed,
    lambda cube, endmembers: cube.new_empty(result_shape(cube, endmembers, transposed=True)),
    _backward_transposed,
)
