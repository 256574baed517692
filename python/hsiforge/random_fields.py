"""Stationary Gaussian random fields, by filtering white noise in the Fourier domain."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import Floats, on_device, row_spans
from hsiforge.core.memo import Memo
from hsiforge.ops import draw
from hsiforge.ops.memory import new_output

COVARIANCES = ("matern", "exponential", "gaussian", "spherical")
MAX_LENGTH = 512.0  # pixels
SMOOTHNESS_LIMITS = (0.1, 20.0)
# Lengths beyond which a field's opposite edges, which the transform joins, are unrelated.
_REACH = 5
_LARGE_TORUS = 1 << 22  # cells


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
    return filtered_noise(scenes, seed, stream, size, count, spectra)


class Spectrum(NamedTuple):
    """The amplitude of each frequency of a torus. It is even, so a quarter of them tell all."""

    sides: tuple[int, ...]
    quarter_of: Callable[..., Tensor]  # the sides and the settings
    settings: tuple[Any, ...]

    def quarter(self) -> Tensor:
        return self.quarter_of(self.sides, *self.settings)

    def rows(self, quarter: Tensor, span: slice = slice(None)) -> Tensor:
        return quarter[_mirror(self.sides[0])[span]][:, _mirror(self.sides[1])]


_AMPLITUDES: Memo[tuple[Spectrum, torch.device]] = Memo(128 << 20)


def amplitudes_of(power: Floats, sides: Sequence[int], weights: Floats | None = None) -> Tensor:
    """From a quarter of a spectrum's power, whose sum over the torus, times `weights`, becomes 1."""
    rows, columns = (_mirror(side).bincount().numpy() for side in sides)
    power /= np.einsum("y,yx,x", rows, power if weights is None else power * weights, columns)
    return torch.from_numpy(np.sqrt(power, out=power)).float()


def filtered_noise(
    scenes: Tensor,
    seed: int,
    stream: int,
    size: tuple[int, int],
    count: int,
    spectra: Sequence[Spectrum | None],
) -> Tensor:
    """Fields [N, H, W, count], cut from a torus, with one spectrum for all scenes or one for each; None
    is white. The real and imaginary parts of one transform are two independent fields."""
    if not any(spectra):
        return draw.normal(scenes, seed, stream, *size, count)
    fields = new_output(scenes, (len(scenes), *size, count), torch.float32)
    tori: dict[tuple[int, ...], list[tuple[int, Spectrum]]] = {}
    for at, spectrum in zip(range(len(scenes)), itertools.cycle(spectra)):
        if spectrum is None:
            fields[at] = draw.normal(scenes[at, None], seed, stream, *size, count)[0]
        elif math.prod(spectrum.sides) > _LARGE_TORUS:
            white = partial(draw.normal, scenes[at, None], seed, stream)
            amplitudes_at = partial(spectrum.rows, spectrum.quarter())
            for index, pair in enumerate(fields[at].split(2, -1)):
                _filter_in_strips(white, index, spectrum.sides, amplitudes_at, pair)
        else:
            tori.setdefault(spectrum.sides, []).append((at, spectrum))
    for sides, members in tori.items():
        shape = -(-count // 2), *sides, 2
        for some in row_spans(len(members), math.prod(shape)):
            places, own = zip(*members[some], strict=True)
            chosen: Any = slice(places[0], places[-1] + 1)
            if len(places) <= places[-1] - places[0]:
                chosen = on_device(places, torch.int64, scenes.device)
            noise = draw.normal(scenes[chosen], seed, stream, *shape)
            noise = torch.view_as_complex(noise.mul_(_whole_amplitudes(own, scenes.device)))
            # Scene by scene, because a transform's rounding may depend on the size of its batch.
            pairs = torch.stack([torch.fft.fft2(white) for white in noise])
            parts = torch.view_as_real(pairs[..., : size[0], : size[1]])
            for at in range(count):
                fields[chosen, ..., at] = parts[:, at // 2, ..., at % 2]
    return fields


def _whole_amplitudes(spectra: Sequence[Spectrum], device: torch.device) -> Tensor:
    """[N or 1, 1, H, W, 2], twice each so that they multiply complex numbers in one run."""

    def make(keys: list[tuple[Spectrum, torch.device]]) -> list[Tensor]:
        return [
            each.rows(each.quarter())[None, None, ..., None].repeat(1, 1, 1, 1, 2).to(device)
            for each, _ in keys
        ]

    if all(each == spectra[0] for each in spectra):
        return _AMPLITUDES.each([(spectra[0], device)], make)[0]
    return torch.cat(_AMPLITUDES.each([(each, device) for each in spectra], make))


def _filter_in_strips(
    normal: Callable[..., Tensor],
    index: int,
    sides: Sequence[int],
    amplitudes_at: Callable[[slice], Tensor],
    out: Tensor,
) -> None:
    """Fills the scene's pair of fields [H, W, 2 or 1] at `index`. Between the transforms along rows
    and along columns, it holds most of the torus itself."""
    (height, width, parts), (long, wide) = out.shape, sides
    kept = out if parts == 2 else out.new_empty(height, width, 2)
    margin = out.new_empty(long - height, width, 2)
    for start, held in (0, kept), (height, margin):
        for rows in row_spans(len(held), 2 * wide):
            top, bottom = start + rows.start, start + rows.stop
            white = normal(bottom - top, wide, 2, first=(index * long + top) * wide * 2)[0]
            white = white * amplitudes_at(slice(top, bottom)).to(out.device)[..., None]
            held[rows] = torch.view_as_real(torch.fft.fft(torch.view_as_complex(white))[:, :width])
    for columns in row_spans(width, 2 * long):
        whole = torch.view_as_complex(torch.cat([kept[:, columns], margin[:, columns]]))
        out[:, columns] = torch.view_as_real(torch.fft.fft(whole, dim=0))[:height, :, :parts]


def torus_side(least: int) -> int:
    from scipy import fft

    return int(fft.next_fast_len(least, real=True))


def _mirror(side: int) -> Tensor:
    """How far each place of a ring is from the first."""
    return torch.minimum(steps := torch.arange(side), side - steps)


@lru_cache(maxsize=1024)
def _spectrum(
    size: tuple[int, int], length: float, covariance: str, smoothness: float
) -> Spectrum | None:
    checks.number("smoothness", smoothness, *SMOOTHNESS_LIMITS)
    if checks.number("length", length, 0, MAX_LENGTH) == 0:
        return None
    margin = math.ceil(length * (1 if covariance == "spherical" else _REACH))
    sides = tuple(torus_side(max(side, margin) + margin) for side in size)
    return Spectrum(sides, _amplitudes, (length, covariance, smoothness))


def _amplitudes(sides: Sequence[int], length: float, covariance: str, smoothness: float) -> Tensor:
    y, x = (torch.arange(side // 2 + 1, dtype=torch.float64) for side in sides)
    power = x.new_empty(len(y), len(x))
    for rows in row_spans(len(y), sides[1]):
        distances = (y[rows, None].square() + x.square()).sqrt() / length
        power[rows] = _even_transform(correlation(distances, covariance, smoothness), sides[1])
    for columns in row_spans(len(x), sides[0]):
        power[:, columns] = _even_transform(power[:, columns].T, sides[0]).T
    return amplitudes_of(power.clamp_(min=0).numpy(), sides)


def _even_transform(halves: Tensor, side: int) -> Tensor:
    return torch.from_numpy(np.fft.rfft(halves[:, _mirror(side)].numpy()).real)
