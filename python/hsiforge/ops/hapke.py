"""Hapke's model and its inverse on values [..., B], given terms [TERMS, ...] for their pixels."""

import math
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import mix, native
from hsiforge.ops.hapke_terms import TERMS, check_year
from hsiforge.ops.memory import new_output

_PIECE = 2048


def _check(values: Tensor, terms: Tensor, year: int) -> None:
    native.check_dtype(values=values, terms=terms)
    check_year(year)
    own, given = values.shape, terms.shape
    if (
        not own
        or len(given) != len(own)
        or given[0] != TERMS
        or (
            given[1:] != own[:-1]
            and any(have != 1 and have != want for have, want in zip(given[1:], own, strict=False))
        )
    ):
        raise ValueError(f"terms {list(terms.shape)} do not fit values {list(values.shape)}")


def _layout(values: Tensor, terms: Tensor) -> tuple[Tensor, list[int]]:
    """Terms that vary along one stretch of axes, and the sizes before, along and after it."""
    spread, sizes = _stretch(values.shape, terms.shape)
    return (terms if spread == terms.shape else terms.expand(spread)).contiguous(), sizes


@lru_cache(maxsize=256)
def _stretch(values: torch.Size, terms: torch.Size) -> tuple[torch.Size, list[int]]:
    varying = [axis for axis, size in enumerate(terms[1:]) if size != 1]
    first, last = (varying[0], varying[-1] + 1) if varying else (0, 0)
    spread = torch.Size([*terms[: 1 + first], *values[first:last], *terms[1 + last :]])
    return spread, [*map(math.prod, (values[:first], values[first:last], values[last:]))]


def _fill(
    values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool, out: Tensor
) -> Tensor:
    if out.numel():
        terms, sizes = _layout(values, terms)
        kernel = "hapke_albedo" if inverse else "hapke_reflectance"
        native.launch(kernel, values.contiguous(), terms, out, *sizes, year, int(clip))
    return out


def _run(values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool) -> Tensor:
    _check(values, terms, year)
    return _fill(values, terms, year, inverse, clip, new_output(values, values.shape))


def _fake(values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool) -> Tensor:
    _check(values, terms, year)
    return values.new_empty(values.shape)


def _check_out(
    values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool, out: Tensor
) -> None:
    _check(values, terms, year)
    native.check_dtype(values=values, out=out)
    checks.shape("out", out, *values.shape)


def _run_out(*arguments: Any) -> None:
    _check_out(*arguments)
    native.write_into(arguments[-1], arguments[:2], partial(_fill, *arguments[:-1]))


def _fake_gradient(
    albedo: Tensor, terms: Tensor, upstream: Tensor, year: int, inverse: bool, in_terms: bool
) -> tuple[Tensor, Tensor]:
    _check_out(albedo, terms, year, inverse, False, upstream)
    return albedo.new_empty(albedo.shape), terms.new_empty(terms.shape if in_terms else 0)


def _run_gradient(
    albedo: Tensor, terms: Tensor, upstream: Tensor, year: int, inverse: bool, in_terms: bool
) -> tuple[Tensor, Tensor]:
    _check_out(albedo, terms, year, inverse, False, upstream)
    own = new_output(albedo, albedo.shape)
    if not own.numel():
        return own, terms.new_zeros(terms.shape if in_terms else 0)
    spread, (outer, count, inner) = _layout(albedo, terms)
    sums = terms.new_empty(TERMS, outer, count, -(-inner // _PIECE)) if in_terms else None
    base = albedo.contiguous(), spread, own, outer, count, inner, year, 0
    native.launch("hapke_gradient", *base, upstream.contiguous(), sums, int(inverse))
    if sums is None:
        return own, terms.new_empty(0)
    return own, sums.sum((1, 3)).view(spread.shape).sum_to_size(terms.shape)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    values, terms, ctx.year, ctx.inverse, ctx.clip = inputs
    ctx.save_for_backward(values, output if ctx.inverse else values, terms)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    values, albedo, terms = ctx.saved_tensors
    if ctx.clip:
        upstream = torch.where(values < 0, 0, upstream)  # at the other end the slope is 0 already
    in_terms = ctx.needs_input_grad[1]
    own, sums = _gradient(albedo, terms, upstream, ctx.year, ctx.inverse, in_terms)
    return own, sums if in_terms else None, None, None, None


def _mix_shape(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int) -> list[int]:
    _check(abundances, terms, year)
    return mix.result_shape(abundances, albedos)


def _run_mix(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int, areal: bool) -> Tensor:
    _check(abundances, terms, year)
    spread = terms.expand(TERMS, *abundances.shape[:-1]).contiguous()
    return mix.run_kernel("hapke_mix", abundances, albedos, None, spread, year, int(areal))


def _fake_mix(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int, areal: bool) -> Tensor:
    return abundances.new_empty(_mix_shape(abundances, albedos, terms, year))


_SIGNATURE = "Tensor values, Tensor terms, int year, bool inverse, bool clip"
hapke = native.define(f"hapke({_SIGNATURE}) -> Tensor", _run, _fake, _backward, _setup)
hapke_out = native.define(f"hapke_out({_SIGNATURE}, Tensor(a!) out) -> ()", _run_out, _check_out)
hapke_mix = native.define(
    "hapke_mix(Tensor abundances, Tensor albedos, Tensor terms, int year, bool areal) -> Tensor",
    _run_mix,
    _fake_mix,
)
_gradient = native.define(
    "hapke_gradient(Tensor albedo, Tensor terms, Tensor upstream, int year, bool inverse, "
    "bool in_terms) -> (Tensor, Tensor)",
    _run_gradient,
    _fake_gradient,
)
