"""A sample of a large file that keeps each pixel's neighbours, for training."""

import itertools
import math

import numpy as np
import torch

from hsiforge.core.arrays import Values, spans_of
from hsiforge.core.scene import Scene
from hsiforge.io.lazy import Window, size_of
from hsiforge.io.scene_file import SceneFile

_SIDE = 192  # of a tile, which holds the windows that a layout is learned from
_GAP = 16  # masked rows between tiles
_FEWEST_TILES = 4


def mosaic(file: SceneFile, pixels: int) -> Scene:
    """A column of its tiles with about that many: the purest for each material of its truth, and
    others from wherever it has data."""
    height, width, _ = file.shape
    maps = file.truth.maps.get("abundances")
    area = min(_SIDE**2, pixels // max(_FEWEST_TILES, 0 if maps is None else maps.shape[2] + 2))
    across = min(width, max(math.isqrt(area), area // height))
    down = min(height, area // across)
    top, left = (span.start for span in file.window)
    tiles = [
        (slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop))
        for rows, columns in itertools.product(spans_of(down, height), spans_of(across, width))
    ]
    weights, chosen = _usable_pixels(file, down, across), []
    if maps is not None:
        purities = np.array([np.nansum(maps.gather(tile) ** 4, (0, 1)) for tile in tiles])
        chosen = np.unique((purities * (weights > 0)[:, None]).argmax(0)).tolist()
        weights = weights * purities.sum(1)
    if not weights.any():
        return file.read(tiles[0])
    count = max(1, pixels // ((down + _GAP) * across) - len(chosen))
    places = (np.arange(count) + 0.5) / count * weights.sum()
    chosen = sorted({*chosen, *np.searchsorted(weights.cumsum(), places).tolist()})
    return _column(file, [tiles[at] for at in chosen], down + _GAP, across)


def _usable_pixels(file: SceneFile, down: int, across: int) -> Values:
    """Of each tile, counted on every nth row and column."""
    window = file.thinned(1 << 24)
    rows, columns = np.nonzero(np.isfinite(file.cube.gather(window)).all(-1))
    in_a_row, step = -(-file.shape[1] // across), window[0].step
    numbers = rows * step // down * in_a_row + columns * step // across
    return np.bincount(numbers, minlength=in_a_row * -(-file.shape[0] // down)).astype(np.float64)


def _column(file: SceneFile, tiles: list[Window], down: int, across: int) -> Scene:
    parts: dict[str, torch.Tensor] = {}
    for number, tile in enumerate(tiles):
        scene, (height, width) = file.read(tile), size_of(tile)
        for name in scene.arrays().keys() & {"cube", "mask", "abundances"}:
            values = getattr(scene, name)
            if name not in parts:
                parts[name] = values.new_zeros(len(tiles) * down, across, *values.shape[2:])
            parts[name][number * down : number * down + height, :width] = values
    known = {"endmembers": scene.endmembers, "wavelengths": scene.wavelengths}
    return Scene(**parts, **known, names=scene.names, quantity=scene.quantity)  # type: ignore[arg-type]
