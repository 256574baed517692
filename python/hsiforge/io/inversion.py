"""Turns a file of reflectance into one of albedo, a block of rows at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hsiforge import hapke, runtime
from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.progress import progress_bar
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io import scenes
from hsiforge.io.image_reader import open_raster
from hsiforge.io.image_writer import image_files, writing_image
from hsiforge.io.layouts import BRIGHTEST, are_counts, without_fill
from hsiforge.io.variables import ARRAY_SUFFIXES

_BLOCK_VALUES = 1 << 22


class Tally(NamedTuple):
    values: int
    missing: int  # no data in the cube, or no usable geometry
    unsolved: int  # no albedo gives them


class _Cube(NamedTuple):
    shape: tuple[int, ...]
    rows: Callable[[int, int], Values]
    divisor: float | None = None
    wavelengths: Values | None = None
    placement: dict[str, Any] | None = None  # on a map


def invert_file(
    source: storage.PathLike,
    output: storage.PathLike,
    geometry: Geometry,
    photometry: Photometry,
    h_function: str = "1981",
    *,
    clip: bool = False,
    radiance_factor: bool = False,
    divisor: float | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Tally:
    """Writes float32 albedos, NaN where there is none, and replaces `output` once they are whole.

    ENVI, GeoTIFF and .npy cubes are never held whole. Angles are numbers or maps of the cube's size.
    """
    target, path = image_files(output)[0], storage.existing_file(source)
    where = runtime.usable_device(device)
    with (
        _reading(path, divisor) as cube,
        writing_image(target, cube.shape, cube.wavelengths, placement=cube.placement) as write,
    ):
        height, width, bands = cube.shape
        for angle in map(np.asarray, geometry.values()):
            if angle.shape not in ((), (height, width)):
                raise ValueError(
                    f"the angle maps are {list(angle.shape)} but {path} is {[height, width]}"
                )
        scale = checks.number("divisor", 1 if cube.divisor is None else cube.divisor, 1e-30, 1e30)
        step, missing, unsolved, counts = max(1, _BLOCK_VALUES // (width * bands)), 0, 0, 0
        with progress_bar("Inverting", height, progress) as show:
            for top in range(0, height, step):
                block = torch.from_numpy(cube.rows(top, top + step)).to(where).div_(scale)
                angles = Geometry(
                    *(a[top : top + step] if np.ndim(a) else a for a in geometry.values())
                )
                model = block, angles, photometry, h_function
                albedo = hapke.albedo(*model, radiance_factor=radiance_factor)
                if blank := int(albedo.isnan().sum()):
                    clipped = hapke.albedo(*model, True, radiance_factor=radiance_factor)
                    absent = int(clipped.isnan().sum())
                    missing, unsolved = missing + absent, unsolved + blank - absent
                    counts += int(((block > BRIGHTEST) & albedo.isnan()).sum())
                    albedo = clipped if clip else albedo
                write(top, albedo.float().cpu().numpy())
                show(top + len(block))
        if 2 * counts > math.prod(cube.shape) - missing:
            raise ValueError(
                f"most values of {path} are above {BRIGHTEST:g}, so they are not reflectance "
                "on a 0 to 1 scale; give the divisor that makes them so"
            )
    return Tally(math.prod(cube.shape), missing, unsolved)


@contextmanager
def _reading(path: Path, divisor: float | None) -> Iterator[_Cube]:
    suffix = path.suffix.lower()
    if suffix not in ARRAY_SUFFIXES:
        with open_raster(path) as raster:
            # As in read_scene, a factor left in the header of a converted cube is not applied again.
            some = range(0, raster.shape[0], -(-raster.shape[0] // 16))
            if divisor is None and raster.divisor:
                counts = are_counts(np.concatenate([raster.read(row, row + 1) for row in some]))
                divisor = raster.divisor if counts else None
            yield _Cube(raster.shape, raster.read, divisor, raster.wavelengths, raster.placement)
        return
    array: Values | None = None
    wavelengths = None
    if suffix == ".npy":
        with suppress(ValueError, EOFError):  # read_scene names the fault
            array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array is None or array.ndim != 3 or array.dtype.kind not in "iuf" or not array.size:
        real = scenes.read_scene(path, divisor=divisor)
        array, divisor = real.cube.numpy(), None
        wavelengths = None if real.wavelengths is None else real.wavelengths.numpy()

    def rows(first: int, last: int) -> Values:
        return without_fill(array[first:last])

    yield _Cube(array.shape, rows, divisor, wavelengths)
