"""The terms that Hapke's model takes from geometry and photometry, once for each pixel."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output

PARAMETERS = ("incidence", "emergence", "azimuth", "b", "c", "h", "b0", "roughness")
TERMS = 6
YEARS = (1981, 1993, 2002)

_COUNT = len(PARAMETERS)
_SIGNATURE = ", ".join(f"Tensor? {name}" for name in PARAMETERS)
_SIGNATURE += ", float[] constants, int year, bool radiance"


def check_year(year: int) -> None:
    if year not in YEARS:
        raise ValueError(f"year must be that of an H function, {YEARS}, not {year}")


def _pixels(like: Tensor, arguments: Sequence[Any]) -> Sequence[int]:
    """The shape that the parameters' maps share."""
    maps = {name: m for name, m in zip(PARAMETERS, arguments, strict=False) if m is not None}
    native.check_dtype(like=like, **maps)
    shape = next(iter(maps.values())).shape if maps else ()
    for name, tensor in maps.items():
        checks.shape(name, tensor, *shape)
    constants, year, _ = arguments[_COUNT:]
    checks.integer("the number of constants", len(constants), _COUNT, _COUNT)
    check_year(year)
    return shape


def _launch(
    out: Tensor, upstream: Tensor | None, direction: int, arguments: Sequence[Any]
) -> Tensor:
    maps = [m if m is None else m.contiguous() for m in arguments[:_COUNT]]
    constants, year, radiance = arguments[_COUNT:]
    if count := out.numel() // (TERMS if upstream is None else 1):
        settings = count, year, int(radiance), direction
        native.launch("hapke_terms", out, upstream, *maps, *constants, *settings)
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
    ctx.save_for_backward(*inputs[1 : 1 + _COUNT])
    ctx.settings = inputs[1 + _COUNT :]


def _backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
    gradients = (
        _gradient(upstream, index, *ctx.saved_tensors, *ctx.settings) if wanted else None
        for index, wanted in enumerate(ctx.needs_input_grad[1 : 1 + _COUNT])
    )
    return None, *gradients, None, None, None


# Gives [TERMS, *pixels] with `like`'s dtype and device. A parameter with no map takes its constant.
terms = native.define(
    f"hapke_terms(Tensor like, {_SIGNATURE}) -> Tensor",
    _run,
    lambda like, *arguments: like.new_empty((TERMS, *_pixels(like, arguments))),
    _backward,
    _setup,
)
_gradient = native.define(
    f"hapke_terms_gradient(Tensor upstream, int direction, {_SIGNATURE}) -> Tensor",
    _run_gradient,
    _fake_gradient,
)
