"""Hapke's model and its inverse on values [..., B], given terms [TERMS, ...] for their pixels."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import mix, native
from hsiforge.ops.hapke_terms import GRAINS, TERMS, check_phase, check_year
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import batch_first, define, keep, sum_of_parts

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


def _layout(values: Tensor, terms: Tensor) -> tuple[Tensor, dict[str, int]]:
    """Terms that vary along one stretch of axes, and the sizes before, along and after it."""
    spread, sizes = _stretch(values.shape, terms.shape)
    return (terms if spread == terms.shape else terms.expand(spread)).contiguous(), sizes


@lru_cache(maxsize=256)
def _stretch(values: torch.Size, terms: torch.Size) -> tuple[torch.Size, dict[str, int]]:
    varying = [axis for axis, size in enumerate(terms[1:]) if size != 1]
    first, last = (varying[0], varying[-1] + 1) if varying else (0, 0)
    spread = torch.Size([*terms[: 1 + first], *values[first:last], *terms[1 + last :]])
    parts = {"outer": values[:first], "count": values[first:last], "inner": values[last:]}
    return spread, {name: math.prod(part) for name, part in parts.items()}


def _fill(
    values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool, out: Tensor
) -> Tensor:
    if out.numel():
        terms, sizes = _layout(values, terms)
        kernel = "hapke_albedo" if inverse else "hapke_reflectance"
        native.launch(
            kernel, values=values.contiguous(), terms=terms, out=out, **sizes, year=year, clip=clip
        )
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


def _run_out(
    values: Tensor, terms: Tensor, year: int, inverse: bool, clip: bool, out: Tensor
) -> None:
    _check_out(values, terms, year, inverse, clip, out)
    native.write_into(out, (values, terms), partial(_fill, values, terms, year, inverse, clip))


def _check_by_band(values: Tensor, terms: Tensor, *rest: Any) -> None:
    year, _, _, grains, phase, _, out = rest
    _check_out(values, terms, year, False, False, out)
    native.check_dtype(values=values, grains=grains)
    checks.shape("grains", grains, len(GRAINS), values.shape[-1])
    check_phase(phase, 0)


def _run_by_band(values: Tensor, terms: Tensor, *rest: Any) -> None:
    _check_by_band(values, terms, *rest)
    year, inverse, clip, grains, phase, coherent, out = rest
    if not out.numel():
        return
    spread, sizes = _layout(values, terms)
    given = {"values": values.contiguous(), "terms": spread, "grains": grains.contiguous()}
    settings = {"year": year, "clip": clip, "inverse": inverse, "bands": values.shape[-1]}
    launch = partial(native.launch, "hapke_by_band", **given, **sizes, **settings)
    native.write_into(
        out, (values, terms, grains), lambda to: launch(out=to, phase=phase, coherent=coherent)
    )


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
    spread, sizes = _layout(albedo, terms)
    pieces = sizes["outer"], sizes["count"], -(-sizes["inner"] // _PIECE)
    sums = terms.new_empty(TERMS, *pieces) if in_terms else None
    native.launch(
        "hapke_gradient",
        values=albedo.contiguous(),
        terms=spread,
        out=own,
        **sizes,
        year=year,
        clip=False,
        upstream=upstream.contiguous(),
        term_gradients=sums,
        inverse=inverse,
    )
    if sums is None:
        return own, terms.new_empty(0)
    return own, sums.sum((1, 3)).view(spread.shape).sum_to_size(terms.shape)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    values, terms, ctx.year, ctx.inverse, ctx.clip = inputs
    keep(ctx, values, output if ctx.inverse else values, terms)


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    values, albedo, terms = ctx.saved_tensors
    if ctx.clip:
        upstream = torch.where(values < 0, 0, upstream)  # at the other end the slope is 0 already
    in_terms = ctx.needs_input_grad[1]
    own, sums = _gradient(albedo, terms, upstream, ctx.year, ctx.inverse, in_terms)
    return own, sums if in_terms else None, None, None, None


def _jvp(ctx: Any, of_values: Tensor | None, of_terms: Tensor | None, *_: None) -> Tensor:
    values, albedo, terms = ctx.saved_tensors
    ones = torch.where(values < 0, 0, 1).to(values) if ctx.clip else torch.ones_like(values)
    settings = ctx.year, ctx.inverse, of_terms is not None
    if of_terms is None:
        return _gradient(albedo, terms, ones, *settings)[0] * of_values
    # With each band as a pixel of its own, the gradient is not summed over them.
    each = terms[..., None].expand(TERMS, *values.shape)
    own, slopes = _gradient(albedo[..., None], each, ones[..., None], *settings)
    return sum_of_parts(
        (slopes * of_terms[..., None]).sum(0),
        None if of_values is None else own[..., 0] * of_values,
    )


def _vmap(
    size: int, axes: Sequence[int | None], values: Tensor, terms: Tensor, *settings: Any
) -> tuple[Tensor, int]:
    terms = batch_first(terms, axes[1]).transpose(0, 1)
    return hapke(batch_first(values, axes[0], size), terms, *settings), 0


def _vmap_gradient(
    size: int,
    axes: Sequence[int | None],
    albedo: Tensor,
    terms: Tensor,
    upstream: Tensor,
    *settings: Any,
) -> tuple[tuple[Tensor, Tensor], tuple[int, int | None]]:
    albedo, upstream = batch_first(albedo, axes[0], size), batch_first(upstream, axes[2], size)
    terms = batch_first(terms, axes[1], size).transpose(0, 1)
    return _gradient(albedo, terms, upstream, *settings), (0, 1 if settings[-1] else None)


def _mix_shape(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int) -> list[int]:
    _check(abundances, terms, year)
    return mix.result_shape(abundances, albedos)


def _run_mix(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int, areal: bool) -> Tensor:
    _check(abundances, terms, year)
    spread = terms.expand(TERMS, *abundances.shape[:-1]).contiguous()
    return mix.run_kernel(
        "hapke_mix", abundances, albedos, None, terms=spread, year=year, areal=areal
    )


def _fake_mix(abundances: Tensor, albedos: Tensor, terms: Tensor, year: int, areal: bool) -> Tensor:
    return abundances.new_empty(_mix_shape(abundances, albedos, terms, year))


_SIGNATURE = "Tensor values, Tensor terms, int year, bool inverse, bool clip"
hapke = define(f"hapke({_SIGNATURE}) -> Tensor", _run, _fake, _backward, _jvp, _setup, _vmap)
hapke_out = define(f"hapke_out({_SIGNATURE}, Tensor(a!) out) -> ()", _run_out, _check_out)
# For grains [GRAINS, B] that differ by band, and terms that were made with GRAINS_LATER.
hapke_by_band = define(
    f"hapke_by_band({_SIGNATURE}, Tensor grains, int phase, bool coherent, Tensor(a!) out) -> ()",
    _run_by_band,
    _check_by_band,
)
hapke_mix = define(
    "hapke_mix(Tensor abundances, Tensor albedos, Tensor terms, int year, bool areal) -> Tensor",
    _run_mix,
    _fake_mix,
)
_gradient = define(
    "hapke_gradient(Tensor albedo, Tensor terms, Tensor upstream, int year, bool inverse, "
    "bool in_terms) -> (Tensor, Tensor)",
    _run_gradient,
    _fake_gradient,
    vmap=_vmap_gradient,
)
