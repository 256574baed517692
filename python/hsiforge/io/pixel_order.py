"""Turns flat lists of pixels back into images. A wrong reshape raises no error, so each is checked
against the data: neighbouring pixels are alike, and abundances explain their cube."""

import math

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.lazy import Array, Image, Window
from hsiforge.io.stated import without_fill

ORDERS = ("row", "column")
SIZE_HINT = "give size=(height, width) (--size HEIGHTxWIDTH)"
_CLEARLY = 0.8  # of the other reading's roughness or misfit
_COMPARED = 1 << 18  # pixels


def as_image(flat: Array, pixels: int, size: tuple[int, int], order: str, source: str) -> Image:
    """`pixels` is the axis that they are listed along."""
    if math.prod(size) != flat.shape[pixels]:
        raise ValueError(
            f"{source} has {flat.shape[pixels]} pixels, not {size[0]}×{size[1]}; {SIZE_HINT}"
        )
    if order == "row":
        return Image.of_rows(flat, pixels, *size)
    return Image.of_rows(flat, pixels, size[1], size[0]).turned()


def square_size(flat: Array, pixels: int, source: str) -> tuple[int, int]:
    """The size of pixels whose file states none, if they are plainly a square."""
    side = math.isqrt(count := flat.shape[pixels])
    if side * side == count and side > 4:
        few = _middle(flat, pixels)
        nearby = min(_roughness(few, side - 2), _roughness(few, side + 2))
        others = (
            _roughness(few, lag) for lag in range(side // 4 + 3, 4 * side) if count % lag == 0
        )
        if _roughness(few, side) < 0.9 * nearby and _roughness(few, side) <= min(others):
            return side, side
    raise ValueError(f"{source} does not say how its {count} pixels form an image; {SIZE_HINT}")


def smoother_order(flat: Array, pixels: int, size: tuple[int, int], usual: str) -> str:
    """The layout's usual order, unless the other gives a clearly smoother image."""
    few, other = _middle(flat, pixels), other_order(usual)
    roughness = {"row": _roughness(few, size[1]), "column": _roughness(few, size[0])}
    return other if min(size) > 1 and roughness[other] < _CLEARLY * roughness[usual] else usual


def other_order(order: str) -> str:
    return ORDERS[1 - ORDERS.index(order)]


def best_explaining(spectra: Values, windows: list[Window], readings: list[Image]) -> Image:
    """Of several readings of the abundances the first, unless another fits the spectra in those
    windows clearly better."""
    whole = np.isfinite(spectra).all(1)
    few = spectra[whole][:, :: -(-spectra.shape[1] // 16)].astype(np.float64)
    if len(readings) == 1 or not len(few):
        return readings[0]

    def misfit(maps: Image) -> float:
        shares = np.nan_to_num(maps.pixels_in(windows)[whole].astype(np.float64))
        return float(np.square(few - shares @ np.linalg.lstsq(shares, few, rcond=None)[0]).sum())

    misfits = [misfit(maps) for maps in readings]
    best = int(np.argmin(misfits))
    return readings[best if misfits[best] < _CLEARLY * misfits[0] else 0]


def best_oriented(spectra: Values, abundances: Values, endmembers: Values) -> Values:
    """Square endmembers as they are, unless they fit the spectra clearly better turned over."""

    def misfit(rows: Values) -> float:
        model, seen = (abundances @ rows).astype(np.float64), spectra.astype(np.float64)
        cosines = (model * seen).sum(-1) / np.sqrt(
            (model * model).sum(-1) * (seen * seen).sum(-1) + 1e-300
        )
        return float(np.nansum(1 - cosines))

    return endmembers.T if misfit(endmembers.T) < _CLEARLY * misfit(endmembers) else endmembers


def _middle(flat: Array, pixels: int) -> Values:
    """A run of its pixels, on a few bands."""
    first = max(0, flat.shape[pixels] - _COMPARED) // 2
    run, bands = (
        slice(first, first + _COMPARED),
        slice(None, None, -(-flat.shape[1 - pixels] // 16)),
    )
    part = flat[run, bands] if pixels == 0 else flat[bands, run].T
    return np.nan_to_num(without_fill(part).astype(np.float64), False)


def _roughness(flat: Values, lag: int) -> float:
    return float(np.abs(flat[lag:] - flat[:-lag]).mean()) if 0 < lag < len(flat) else math.inf
