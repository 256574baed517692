"""Whether an array that says nothing of its axes has its bands first or last."""

import logging
import math
from dataclasses import replace

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.lazy import Image, size_of
from hsiforge.io.pixel_order import SIZE_HINT
from hsiforge.io.screening import USUAL_FILL
from hsiforge.io.stated import Cube, without_fill

_log = logging.getLogger("hsiforge")

_READ_VALUES = 1 << 24
_SIDE = 96  # of the block that is looked at
# A logistic regression's, on crops of six real scenes and on mixtures, at 10 dB and more. For each of
# an axis's traits: how much being unlike the middle axis speaks for bands, and how much being large.
_UNLIKE = np.array([-0.6, 0.8, 2.6, 0, 0, 0])
_LARGE = np.array([-1.3, 0, 0, -2.2, 1.1, 1.2])
_SHAPE = 1.3
_DOUBTFUL, _CLEAR = 0.5, 3.5


def settled(
    cube: Cube, size: tuple[int, int] | None, pixels: int | None, bands: int | None
) -> Cube:
    """By the image's size, its number of pixels or of bands, or else by its values."""
    if (other := cube.bands_first) is None:
        return cube
    last, first = (
        image.shape[:2] == size or (size is None and math.prod(image.shape[:2]) == pixels)
        for image in (cube.image, other)
    )
    if not (last or first):  # as a truth's may be turned
        last, first = (math.prod(image.shape[:2]) == pixels for image in (cube.image, other))
    if not (last or first):
        last, first = (image.shape[2] == bands for image in (cube.image, other))
    if first == last and not cube.is_exact and not (first and size):
        odds = log_odds_of_bands_first(cube.image)
        if _DOUBTFUL < odds < _CLEAR:
            raise ValueError(
                f"the values of {cube.source} {list(cube.image.shape)} leave open whether its bands "
                f"come first or last; {SIZE_HINT} to settle it"
            )
        first, last = odds >= _CLEAR, False
        if first:
            _log.warning(
                "%s %s is read as [bands, height, width], as its values show; size (--size) overrules that",
                cube.source,
                list(cube.image.shape),
            )
    return replace(cube, image=other if first and not last else cube.image, bands_first=None)


def log_odds_of_bands_first(image: Image) -> float:
    """The middle axis is an image's in either case. The spectral axis is the one unlike it: a few
    patterns explain it, and its mean goes up and down from band to band."""
    rows, columns, layers = (
        slice(max(0, n - _SIDE) // 2, min(n, (n + _SIDE) // 2)) for n in image.shape
    )
    block = np.empty((*size_of((rows, columns)), layers.stop - layers.start))
    for window, place in image.blocks((rows, columns), _READ_VALUES):
        block[place] = without_fill(image.read(*window)[..., layers], USUAL_FILL)
    if min(block.shape) < 4 or not (known := np.isfinite(block)).any():
        return 0.0
    block[~known] = block[known].mean()
    lines = [np.moveaxis(block, axis, 0).reshape(side, -1) for axis, side in enumerate(block.shape)]
    if not any(each.mean(1).var() * each.shape[1] > 4 * block.var() for each in lines):
        return 0.0  # noise alone
    first, middle, last = (_traits(each, 1e-6 * block.var()) for each in lines)
    unlike = np.abs(first - middle) - np.abs(last - middle)
    sides = np.log(image.shape)
    squareness = np.clip(abs(sides[0] - sides[1]) - abs(sides[2] - sides[1]), -1, 1)
    squareness += float(sides[1] == sides[2]) - float(sides[0] == sides[1])
    return float(_UNLIKE @ unlike + _LARGE @ (first - last) + _SHAPE * squareness)


def _traits(lines: Values, floor: float) -> Values:
    """Of an axis, given as the rows of a matrix."""
    count, length = lines.shape
    powers = np.linalg.eigvalsh(lines @ lines.T / length)[::-1][min(5, count // 2) :].clip(0)
    spreads = lines.std(1)
    energies = [
        np.mean((lines[3:] - lines[:-3]) ** 2),
        np.mean(np.diff(lines, 2, 0) ** 2),
        powers.mean(),  # what a few patterns leave
        powers[0] / (1 + math.sqrt(count / length)) ** 2,  # the next one, above the edge of noise
        0,
        np.diff(lines.mean(1)).var(),
    ]
    traits = np.log(np.add(energies, floor))
    traits[4] = math.log(spreads.std() / (spreads.mean() + 1e-300) + 1e-3)
    return traits
