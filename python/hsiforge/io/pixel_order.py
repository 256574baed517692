"""Turns flat lists of pixels back into images. A wrong reshape raises no error, so each is checked
against the data: neighbouring pixels are alike, and abundances explain their cube."""

import math
from typing import Literal

import numpy as np

from hsiforge.core.arrays import Values

Order = Literal["C", "F"]

ORDERS: dict[str, Order] = {"row": "C", "column": "F"}
_CLEARLY = 0.8  # of the other reading's roughness or misfit
_SIZE_HINT = "give size=(height, width) (--size HEIGHTxWIDTH)"


def _few_bands(values: Values) -> Values:
    return np.nan_to_num(
        values[..., :: -(-values.shape[-1] // 16)].astype(np.float64), False, 0, 0, 0
    )


def _roughness(flat: Values, lag: int) -> float:
    return float(np.abs(flat[lag:] - flat[:-lag]).mean()) if 0 < lag < len(flat) else math.inf


def square_size(flat: Values, source: str) -> tuple[int, int]:
    """The size of pixels [N, C] whose file states none, if they are plainly a square."""
    side, few = math.isqrt(len(flat)), _few_bands(flat)
    if side * side == len(flat) and side > 4:
        nearby = min(_roughness(few, side - 2), _roughness(few, side + 2))
        others = (
            _roughness(few, lag) for lag in range(side // 4 + 3, 4 * side) if len(few) % lag == 0
        )
        if _roughness(few, side) < 0.9 * nearby and _roughness(few, side) <= min(others):
            return side, side
    raise ValueError(
        f"{source} does not say how its {len(flat)} pixels form an image; {_SIZE_HINT}"
    )


def as_image(flat: Values, size: tuple[int, int], order: Order, source: str) -> Values:
    if math.prod(size) != len(flat):
        raise ValueError(f"{source} has {len(flat)} pixels, not {size[0]}×{size[1]}; {_SIZE_HINT}")
    if order == "C":
        return flat.reshape(*size, -1)
    return flat.reshape(size[1], size[0], -1).swapaxes(0, 1)


def smoother_order(flat: Values, size: tuple[int, int], usual: Order) -> Order:
    """The layout's usual order, unless the other gives a clearly smoother image."""
    few = _few_bands(flat)
    roughness = {"C": _roughness(few, size[1]), "F": _roughness(few, size[0])}
    other: Order = "C" if usual == "F" else "F"
    return other if min(size) > 1 and roughness[other] < _CLEARLY * roughness[usual] else usual


def best_explaining(cube: Values, readings: list[Values]) -> Values:
    """Of several readings of the abundances the first, unless another fits the cube clearly better."""
    spectra = _few_bands(cube).reshape(math.prod(cube.shape[:2]), -1)

    def misfit(maps: Values) -> float:
        shares = np.nan_to_num(maps.reshape(len(spectra), -1).astype(np.float64))
        return float(
            np.square(spectra - shares @ np.linalg.lstsq(shares, spectra, rcond=None)[0]).sum()
        )

    misfits = [misfit(maps) for maps in readings]
    best = int(np.argmin(misfits))
    return readings[best if misfits[best] < _CLEARLY * misfits[0] else 0]


def best_oriented(cube: Values, abundances: Values, endmembers: Values) -> Values:
    """Square endmembers as they are, unless they fit the cube clearly better turned over."""

    def misfit(spectra: Values) -> float:
        model, seen = (abundances @ spectra).astype(np.float64), cube.astype(np.float64)
        cosines = (model * seen).sum(-1) / np.sqrt(
            (model * model).sum(-1) * (seen * seen).sum(-1) + 1e-300
        )
        return float(np.nansum(1 - cosines))

    return endmembers.T if misfit(endmembers.T) < _CLEARLY * misfit(endmembers) else endmembers


def has_spectra_first(cube: Values) -> bool:
    """Whether a few patterns explain the first axis clearly better than the last, as they do spectra."""

    def unexplained(axis: int) -> float:
        lines = np.moveaxis(cube, axis, -1)
        lines = lines[tuple(slice(None, None, -(-side // 48)) for side in lines.shape)]
        lines = np.nan_to_num(lines.astype(np.float64), False, 0, 0, 0).reshape(-1, lines.shape[-1])
        lines = lines[np.abs(lines).max(1) < 1e30]
        powers = np.linalg.eigvalsh(lines.T @ lines)
        return float(powers[:-6].sum() / max(powers.sum(), 1e-300))

    return min(cube.shape) >= 24 and unexplained(0) + 1e-5 < 0.3 * unexplained(-1)
