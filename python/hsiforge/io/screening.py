"""Finds the fill, the wild values and the spoilt bands that a file does not declare."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from hsiforge.core.arrays import Values
from hsiforge.io.lazy import Image, Window
from hsiforge.io.scale import BRIGHTEST, level_of, quantile
from hsiforge.io.stated import Cube

USUAL_FILL = (-9999.0, -99999.0, -32768.0, -32767.0, 65535.0, -(2.0**31), 2.0**31 - 1, 2.0**32 - 1)
_SAMPLE = 8192  # pixels
_SPIKE = 5  # times the level
_WILD_SHARE = 0.01  # of a band's values; with fewer, their pixels are masked and the band stays
_NOISE = 0.1  # of the level
_FEWEST_BANDS = 8  # for a pixel's own spectrum to say what is usual in it


@dataclass(frozen=True)
class Screen:
    """Limits on values in their file's scale."""

    lowest: float = -np.inf
    highest: Values | float = np.inf  # for each band
    brightest: float = 0.0  # how far a pixel that is bright in most bands lifts that
    is_signed: bool = False  # so that a pixel without a positive value may be data

    @classmethod
    def of(cls, spectra: Values, divisor: float | None) -> "Screen":
        """From a sample [N, B] without empty pixels."""
        level = level_of(spectra)
        is_dark = (
            divisor is not None and abs(level) < 0.1 * divisor
        )  # where noise is often negative
        if not is_dark and (
            level <= 0 or quantile(quantile(spectra, 0.25, 0), 0.5, 0) < -0.25 * level
        ):
            return cls(is_signed=True)
        if divisor is not None and level <= BRIGHTEST * divisor:
            return cls(-max(0.5 * divisor, level), BRIGHTEST * max(divisor, level))
        # Radiance is much higher in some bands than in most, but then it is in most pixels.
        usual = np.clip(np.nan_to_num(quantile(spectra, 0.25, 0)), level, 10 * level)
        if spectra.shape[1] < _FEWEST_BANDS:
            return cls(-100 * level, 100 * level)
        return cls(-2 * level, _SPIKE * usual, 20 * level)

    def wild(self, spectra: Values) -> Values:
        wild = spectra > self.highest
        if self.brightest and (lit := wild.any(1)).any():
            own = np.minimum(quantile(spectra[lit], 0.75, 1), self.brightest)
            wild[lit] &= spectra[lit] > _SPIKE * own[:, None]
        return wild | (spectra < self.lowest)

    def empty(self, spectra: Values) -> Values:
        """The pixels that are a border or a gap: never positive, or one count in every band."""
        low, high = np.fmin.reduce(spectra, 1), np.fmax.reduce(spectra, 1)
        if spectra.shape[1] < 3:
            return np.isnan(high)
        dark = (low == 0) & (high == 0) if self.is_signed else high <= 0
        flat = (low == high) & (np.abs(high) > BRIGHTEST) & (spectra.shape[1] >= _FEWEST_BANDS)
        return np.isnan(high) | dark | flat

    def __call__(self, values: Values) -> Values:
        """Makes NaN of those, in place."""
        spectra = values.reshape(-1, values.shape[-1])
        low, high = (
            each(torch.from_numpy(spectra), 1).numpy() for each in (torch.amin, torch.amax)
        )
        plain = (low >= self.lowest) & (high <= np.min(self.highest)) & (high > 0) & (low < high)
        if not self.is_signed and spectra.shape[1] > 2 and (dark := high <= 0).any():
            spectra[dark] = np.nan  # borders are often half of an image, and need no closer look
            plain |= dark
        if not plain.all():
            odd = spectra[~plain]
            odd[self.empty(odd)] = np.nan
            odd[self.wild(odd)] = np.nan
            spectra[~plain] = odd
        return spectra.reshape(values.shape)


class Survey(NamedTuple):
    """Of a sample of a cube, on those of its bands that are still in use."""

    values: Image
    bands: Values  # their numbers in the file
    windows: list[Window]
    spectra: Values  # [N, B] in those windows
    dropped: dict[str, Values]  # the other bands, by what is wrong with them

    def without(self, faulty: Values, fault: str) -> "Survey":
        if not faulty.any():
            return self
        return Survey(
            on_bands(self.values, ~faulty),
            self.bands[~faulty],
            self.windows,
            self.spectra[:, ~faulty],
            self.dropped | {fault: self.bands[faulty]},
        )

    @property
    def live(self) -> Values:
        """The sample, less its empty pixels."""
        return self.spectra[~Screen().empty(self.spectra)]


def on_bands(image: Image, kept: Values) -> Image:
    if kept.all():
        return image
    places = np.flatnonzero(kept)
    return image.through(lambda values: values.take(places, -1), len(places), image.dtype)


def with_usual_fill(cube: Cube) -> Cube:
    if cube.is_exact or cube.valid is not None:
        return cube
    is_short = cube.image.dtype.kind != "u"  # else its largest signed value is a usual one
    return cube.stating(fill=USUAL_FILL + (32767.0,) * is_short)


def surveyed(cube: Cube, unwanted: Values) -> Survey:
    """Without the bands that the file or the user calls bad, and those that hold no data."""
    values, bands = cube.values(), np.arange(cube.image.shape[2])
    if cube.offset is not None and np.any(cube.offset) and not cube.is_exact and len(bands) > 2:
        values = replace(cube, has_data=partial(_is_not_zero, cube)).values()
    bad = np.zeros(len(bands), bool) if cube.good is None else ~cube.good
    if cube.wavelengths is not None:
        bad = bad | np.isnan(cube.wavelengths)
    if (bad | unwanted).all():
        raise ValueError(f"no band of {cube.source} is left: all are marked as bad or dropped")
    for windows in values.spread(min(_SAMPLE, _SAMPLE * 1024 // len(bands))):
        sample = values.pixels_in(windows)
        sample[~np.isfinite(sample)] = np.nan  # arithmetic on infinity or a signalling NaN warns
        survey = Survey(values, bands, windows, sample, {})
        survey = survey.without(bad, "marked as bad in the file")
        survey = survey.without(unwanted[survey.bands], "dropped as asked")
        if (cube.is_exact and cube.stamp) or len(live := survey.live):
            break
    else:
        if cube.is_exact or not cube.is_spectral:
            return survey
        raise ValueError(
            f"{cube.source} holds no data: every pixel is fill, or has no positive value"
        )
    if cube.stamp:
        return survey
    if not cube.is_exact and cube.is_spectral:
        live = (survey := _without_scaled_fill(survey)).live
    missing = np.isnan(live).mean(0)
    if cube.is_exact or not cube.is_spectral:
        return survey.without(missing == 1, "without data")
    low, high = np.fmin.reduce(live, 0), np.fmax.reduce(live, 0)
    blank = (missing > 0.5) | ((low == high) & (high <= 0) & (len(live) > _FEWEST_BANDS))
    return survey.without(blank & ~blank.all(), "without data")


def _without_scaled_fill(survey: Survey) -> Survey:
    """A high fill that was multiplied by each band's factor is nearly flat, and alike in every pixel."""
    live = survey.live
    low, high = np.fmin.reduce(live, 1), np.fmax.reduce(live, 1)
    flat = np.flatnonzero((low > BRIGHTEST) & (high / 1.25 < low))
    if live.shape[1] < _FEWEST_BANDS or not len(flat):
        return survey
    fill = live[flat[np.argsort(high[flat])[len(flat) // 2]]]
    known = np.flatnonzero(~np.isnan(fill))

    def is_fill(values: Values) -> Values:
        found = np.asarray(values[..., known[0]] == fill[known[0]])
        found[found] = (values[found][:, known] == fill[known]).all(1)
        return found

    def cleared(values: Values) -> Values:
        values[is_fill(values)] = np.nan
        return values

    if not max(1, _WILD_SHARE * len(live)) < is_fill(live).sum() < len(live):
        return survey
    values = survey.values.through(cleared, len(fill), survey.values.dtype)
    return survey._replace(values=values, spectra=cleared(survey.spectra))


def _is_not_zero(cube: Cube, rows: slice, columns: slice) -> Values:
    """A border of zeros would become the offset."""
    found = np.asarray(cube.image.read(rows, columns).any(-1))
    return found if cube.has_data is None else found & cube.has_data(rows, columns)


def screened(survey: Survey, divisor: float | None) -> Survey:
    """Without the bands that are often wild, and with NaN for other wild values and empty pixels."""
    live = survey.live
    wild = Screen.of(live, divisor).wild(live)
    counts = wild[wild.mean(1) <= 0.5].sum(0)  # a pixel that is wild all over is no band's fault
    spoilt = counts > max(1, _WILD_SHARE * len(live))
    survey = survey.without(spoilt & (spoilt.mean() <= 0.5), "with wild values")
    screen, values = Screen.of(survey.live, divisor), survey.values
    return survey._replace(
        values=values.through(screen, values.shape[2], values.dtype), spectra=screen(survey.spectra)
    )


def are_noise(spectra: Values) -> Values:
    """Whether each band of a sample [N, B] is mostly noise, as where water vapour leaves no light:
    neither a neighbour nor the other bands explain it, though they do explain most."""
    spectra = spectra[np.isfinite(spectra).all(1)].astype(np.float64)
    count, bands = spectra.shape
    if bands < 2 * _FEWEST_BANDS or count < 100:
        return np.zeros(bands, bool)
    level, centred = level_of(spectra), spectra - spectra.mean(0)
    variances = np.square(centred).mean(0)
    shared = np.square((centred[:, 1:] * centred[:, :-1]).mean(0))
    explained = np.maximum(
        np.r_[0, shared / np.maximum(variances[:-1], 1e-300)],
        np.r_[shared / np.maximum(variances[1:], 1e-300), 0],
    )
    left = np.sqrt(np.maximum(variances - explained, 0))
    least = max(_NOISE * level, 10 * np.median(left))
    suspect = left > least
    if suspect.any():
        others = centred[:, ~suspect][:, :: -(-bands // 24)]
        fit = others @ np.linalg.lstsq(others, centred[:, suspect], rcond=None)[0]
        suspect[suspect] = (centred[:, suspect] - fit).std(0) > least
    return suspect
