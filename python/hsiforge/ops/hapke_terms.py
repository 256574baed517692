"""The terms that Hapke's model takes from geometry and photometry, once for each pixel."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import batch_first, define, keep, sum_of_parts

ANGLES = ("incidence", "emergence", "azimuth")
GRAINS = ("b", "c", "h", "b0", "bc0", "hc")  # which act through the phase angle alone
PARAMETERS = (*ANGLES, "roughness", "porosity", *GRAINS)
PHASE_FUNCTIONS = ("double-hg", "double-hg-2012", "hg", "legendre")
GRAINS_LATER = -1  # in place of a phase function's number, for grains that differ by band
TERMS = 6
YEARS = (1981, 1993, 2002)

_COUNT = len(PARAMETERS)
_SIGNATURE = ", ".join(f"Tensor? {name}" for name in PARAMETERS)
_VARIANT = "int year, int phase, bool radiance"
_SIGNATURE += f", float[] constants, {_VARIANT}"


def check_year(year: int) -> None:
    if year not in YEARS:
        raise ValueError(f"year must be that of an H function, {YEARS}, not {year}")


def check_phase(phase: int, least: int = GRAINS_LATER) -> None:
    checks.integer("phase", phase, least, len(PHASE_FUNCTIONS) - 1)


def _pixels(like: Tensor, arguments: Sequence[Any]) -> Sequence[int]:
    """The shape that the parameters' maps share."""
    maps = {name: m for name, m in zip(PARAMETERS, arguments, strict=False) if m is not None}
    native.check_dtype(like=like, **maps)
    shape = next(iter(maps.values())).shape if maps else ()
    for name, tensor in maps.items():
        checks.shape(name, tensor, *shape)
    constants, year, phase, _ = arguments[_COUNT:]
    checks.integer("the number of constants", len(constants), _COUNT, _COUNT)
    check_year(year)
    check_phase(phase)
    return shape


def _launch(
    out: Tensor, upstream: Tensor | None, direction: int, arguments: Sequence[Any]
) -> Tensor:
    maps = [native.contiguous(each) for each in arguments[:_COUNT]]
    constants, year, phase, radiance = arguments[_COUNT:]
    if count := out.numel() // (TERMS if upstream is None else 1):
        native.launch(
            "hapke_terms",
            out=out,
            upstream=upstream,
            maps=maps,
            constants=list(constants),
            count=count,
            year=year,
            phase=phase,
            radiance=radiance,
            direction=direction,
        )
    return out


def _run(like: Tensor, *arguments: Any) -> Tensor:
    return _launch(new_output(like, (TERMS, *_pixels(like, arguments))), None, 0, arguments)


def _fake_gradient(upstream: Tensor, direction: int, *arguments: Any) -> Tensor:
    pixels = _pixels(upstream, arguments)
    checks.shape("upstream", upstream, TERMS, *pixels)
    return upstream.new_empty(pixels)


def _run_gradient(upstream: Tensor, direction: int, *arguments: Any) -> Tensor:
    out = _fake_gradient(upstream, direction, *arguments)
    return _launch(out, upstream.contiguous(), direction, arguments)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    keep(ctx, *inputs[1 : 1 + _COUNT])
    ctx.settings = inputs[1 + _COUNT :]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    gradients = (
        _gradient(upstream, index, *ctx.saved_tensors, *ctx.settings) if wanted else None
        for index, wanted in enumerate(ctx.needs_input_grad[1 : 1 + _COUNT])
    )
    return None, *gradients, None, None, None, None


def _jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
    def along(direction: int, tangent: Tensor) -> Tensor:
        pixels = ctx.saved_tensors[direction].shape
        each = torch.eye(TERMS, dtype=tangent.dtype, device=tangent.device)
        units = each.view(TERMS, TERMS, *[1] * len(pixels)).expand(-1, -1, *pixels)
        slopes = [_gradient(unit, direction, *ctx.saved_tensors, *ctx.settings) for unit in units]
        return torch.stack(slopes) * tangent

    return sum_of_parts(*(along(at, each) for at, each in enumerate(tangents) if each is not None))


def _batched(size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    return [
        batch_first(each, axis, size) if isinstance(each, Tensor) else each
        for each, axis in zip(arguments, axes, strict=True)
    ]


def _vmap(
    size: int, axes: Sequence[Any], like: Tensor, *arguments: Any
) -> tuple[Tensor, int | None]:
    if all(axis is None for axis in axes[1 : 1 + _COUNT]):
        return terms(like, *arguments), None
    return terms(like, *_batched(size, axes[1:], arguments)), 1


def _vmap_gradient(size: int, axes: Sequence[Any], *arguments: Any) -> tuple[Tensor, int]:
    upstream, *rest = _batched(size, axes, arguments)
    return _gradient(upstream.transpose(0, 1), *rest), 0


def _mixed_shape(shares: Tensor, table: Tensor, *rest: Any) -> tuple[int, ...]:
    *angles, lit, year, phase, _ = rest
    maps = dict(zip(ANGLES, angles, strict=True))
    native.check_dtype(shares=shares, table=table, **maps)
    native.check_dtype((torch.bool,), lit=lit)
    checks.shape("shares", shares, "scenes", "height", "width", "materials")
    *pixels, materials = shares.shape
    tables = 1 if table.shape[1:2] == (1,) else pixels[0]
    checks.shape("table", table, _COUNT - len(ANGLES), tables, materials)
    for name, each in (maps | {"lit": lit}).items():
        checks.shape(name, each, *pixels)
    check_year(year)
    check_phase(phase)
    return TERMS, *pixels


def _run_mixed(shares: Tensor, table: Tensor, *rest: Any) -> Tensor:
    out = new_output(shares, _mixed_shape(shares, table, *rest))
    *angles, lit, year, phase, radiance = rest
    if not shares.numel():
        return out.zero_()
    scenes, height, width, materials = shares.shape
    native.launch(
        "hapke_mixed_terms",
        out=out,
        shares=shares.contiguous(),
        table=table.contiguous(),
        angles=[each.contiguous() for each in angles],
        lit=lit.contiguous(),
        scenes=scenes,
        pixels=height * width,
        materials=materials,
        tables=table.shape[1],
        year=year,
        phase=phase,
        radiance=radiance,
    )
    return out


# The terms [TERMS, N, H, W] of mixtures [N, H, W, R], and 0 where they are not lit. The table holds
# the parameters after the angles, [8, N or 1, R], and each pixel takes their mean by its shares.
mixed_terms = define(
    "hapke_mixed_terms(Tensor shares, Tensor table, Tensor incidence, Tensor emergence, "
    f"Tensor azimuth, Tensor lit, {_VARIANT}) -> Tensor",
    _run_mixed,
    lambda shares, *rest: shares.new_empty(_mixed_shape(shares, *rest)),
)
# Gives [TERMS, *pixels] with `like`'s dtype and device. A parameter with no map takes its constant.
terms = define(
    f"hapke_terms(Tensor like, {_SIGNATURE}) -> Tensor",
    _run,
    lambda like, *arguments: like.new_empty((TERMS, *_pixels(like, arguments))),
    _backward,
    _jvp,
    _setup,
    _vmap,
)
_gradient = define(
    f"hapke_terms_gradient(Tensor upstream, int direction, {_SIGNATURE}) -> Tensor",
    _run_gradient,
    _fake_gradient,
    vmap=_vmap_gradient,
)
