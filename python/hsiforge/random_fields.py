"""Stationary Gaussian random fields, by filtering white noise in the Fourier domain."""

import itertools
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Values, on_device, row_spans, spans_of
from hsiforge.core.memo import Memo
from hsiforge.core.transfers import resident
from hsiforge.ops import draw
from hsiforge.ops.filtered_noise import filtered_noise, torus_side
from hsiforge.ops.memory import new_output

COVARIANCES = ("matern", "exponential", "gaussian", "spherical")
MAX_LENGTH = 512.0  # pixels
SMOOTHNESS_LIMITS = (0.1, 20.0)
# Lengths beyond which a field's opposite edges, which the transform joins, are unrelated.
_REACH = 5
_CACHED_VALUES, _MOST_VALUES = 1 << 20, 1 << 26  # in the planes that are filtered at once


def correlation(distance: Tensor, covariance: str, smoothness: float) -> Tensor:
    """At a distance in correlation lengths. Matérn of smoothness 1/2 is the exponential, and it
    tends to the Gaussian."""
    if covariance == "exponential":
        return torch.exp(-distance)
    if covariance == "gaussian":
        return torch.exp(-distance.square() / 2)
    if covariance == "spherical":
        return 1 - 1.5 * (within := distance.clamp(max=1)) + 0.5 * within**3
    from scipy import special

    x = np.maximum(math.sqrt(2 * smoothness) * distance.numpy(), 1e-10)
    values = (
        2 ** (1 - smoothness) / math.gamma(smoothness) * x**smoothness * special.kv(smoothness, x)
    )
    return torch.from_numpy(values).where(distance > 0, 1)


def gaussian_fields(
    scenes: Tensor,
    seed: int,
    stream: int,
    size: tuple[int, int],
    count: int,
    shapes: Sequence[tuple[float, float]],
    covariance: str = "matern",
) -> Tensor:
    """Independent standard normal fields [N, H, W, count]. `shapes` holds a correlation length and a
    smoothness for all scenes, or for each; length 0 is white."""
    checks.one_of("covariance", covariance, COVARIANCES)
    spectra = [_spectrum(size, length, covariance, smoothness) for length, smoothness in shapes]
    if not any(spectra):
        return draw.normal(scenes, seed, stream, *size, count)
    tori: dict[tuple[int, ...] | None, list[int]] = {}
    for at, spectrum in enumerate(spectra):
        tori.setdefault(spectrum and spectrum.sides, []).append(at)
    if len(tori) == 1:
        return _filtered(scenes, seed, stream, (*size, count), spectra)
    fields = new_output(scenes, (len(scenes), *size, count), torch.float32)
    for sides, places in tori.items():
        chosen, own = on_device(places, torch.int64, scenes.device), [spectra[at] for at in places]
        fields[chosen] = (
            draw.normal(scenes[chosen], seed, stream, *size, count)
            if sides is None
            else _filtered(scenes[chosen], seed, stream, (*size, count), own)
        )
    return fields


class _Spectrum(NamedTuple):
    sides: tuple[int, ...]  # of the torus
    length: float
    covariance: str
    smoothness: float


_AMPLITUDES: Memo[_Spectrum] = Memo(128 << 20)


def _filtered(
    scenes: Tensor, seed: int, stream: int, shape: tuple[int, int, int], spectra: Sequence[Any]
) -> Tensor:
    """Fields [N, *shape] from one torus. A transform's real and imaginary parts are a pair of them."""
    (height, width, count), sides = shape, spectra[0].sides
    fields = new_output(scenes, (len(scenes), *shape), torch.float32)
    pairs, each = -(-count // 2), 2 * sides[0] * width
    at_once = max(1, (_CACHED_VALUES if scenes.is_cpu else _MOST_VALUES) // each)
    # Each part of the columns costs another transform of the rows, so there are few.
    parts = spans_of(max(-(-width // 4), _MOST_VALUES // (2 * sides[0])), width)
    for some in spans_of(max(1, at_once // pairs), len(scenes)):
        own = spectra[some] if len(set(spectra)) > 1 else spectra[:1]
        made = _AMPLITUDES.each(own, lambda missing: (_amplitudes(*key) for key in missing))
        tables = [resident(table, scenes.device) for table in made]
        stacked = torch.stack(tables) if len(tables) > 1 else tables[0][None]
        for pair, columns in itertools.product(spans_of(at_once, pairs), parts):
            spans = (pair.start, pair.stop), (columns.start, columns.stop)
            planes = filtered_noise(scenes[some], seed, int(stream), stacked, sides, *spans)
            out = fields[some, :, columns, 2 * pair.start : 2 * pair.stop].movedim(3, 1)
            _interleave(planes[:, : out.shape[1], :height], out)
            del planes  # before the next are made
    return fields


def _interleave(planes: Tensor, out: Tensor) -> None:
    if not out.is_cpu:
        out.copy_(planes)
        return
    for at in range(out.shape[1]):  # or torch's inner loop would be over these few
        out[:, at] = planes[:, at]


def occurrences(side: int) -> Values:
    """How often each frequency up to half of a ring's length is in the whole of an even spectrum."""
    return _mirror(side).bincount().numpy()


def _mirror(side: int) -> Tensor:
    """How far each place of a ring is from the first."""
    return torch.minimum(steps := torch.arange(side), side - steps)


@lru_cache(maxsize=1024)
def _spectrum(
    size: tuple[int, int], length: float, covariance: str, smoothness: float
) -> _Spectrum | None:
    checks.number("smoothness", smoothness, *SMOOTHNESS_LIMITS)
    if checks.number("length", length, 0, MAX_LENGTH) == 0:
        return None
    margin = math.ceil(length * (1 if covariance == "spherical" else _REACH))
    sides = tuple(torus_side(max(side, margin) + margin) for side in size)
    return _Spectrum(sides, length, covariance, smoothness)


def _amplitudes(sides: Sequence[int], length: float, covariance: str, smoothness: float) -> Tensor:
    """Of a quarter of the frequencies, which tell all. Their power over the torus sums to 1."""
    y, x = (torch.arange(side // 2 + 1, dtype=torch.float64) for side in sides)
    power = x.new_empty(len(y), len(x))
    for rows in row_spans(len(y), sides[1]):
        distances = (y[rows, None].square() + x.square()).sqrt() / length
        power[rows] = _even_transform(correlation(distances, covariance, smoothness), sides[1])
    for columns in row_spans(len(x), sides[0]):
        power[:, columns] = _even_transform(power[:, columns].T, sides[0]).T
    down, across = map(occurrences, sides)
    return (
        power.div_(np.einsum("y,yx,x", down, power.clamp_(min=0).numpy(), across)).sqrt_().float()
    )


def _even_transform(halves: Tensor, side: int) -> Tensor:
    return torch.from_numpy(np.fft.rfft(halves[:, _mirror(side)].numpy()).real)
