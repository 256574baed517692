"""Turns a file of reflectance into one of albedo, a block of rows at a time."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hsiforge import checks, hapke, runtime, storage
from hsiforge.hapke import Geometry, Photometry
from hsiforge.io import scenes
from hsiforge.io.layouts import BRIGHTEST, Values, without_fill
from hsiforge.io.rasters import open_raster, quiet_about_maps
from hsiforge.io.variables import ARRAY_SUFFIXES
from hsiforge.progress import progress_bar

_BLOCK_VALUES = 1 << 22
_DRIVERS = {".tif": "GTiff", ".tiff": "GTiff", ".img": "ENVI", ".dat": "ENVI"}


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


def output_files(output: storage.PathLike) -> list[Path]:
    path = Path(output).expanduser()
    if path.suffix.lower() not in (".npy", *_DRIVERS):
        raise ValueError(f"{output} must end in .npy, .tif (GeoTIFF) or .img (ENVI)")
    return (
        [path, path.with_suffix(".hdr")] if _DRIVERS.get(path.suffix.lower()) == "ENVI" else [path]
    )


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
    target, path = output_files(output)[0], storage.existing_file(source)
    where = runtime.usable_device(device)
    with _reading(path, divisor) as cube, _writing(target, cube) as write:
        height, width, bands = cube.shape
        for angle in map(np.asarray, geometry.values()):
            if angle.shape not in ((), (height, width)):
                raise ValueError(
                    f"the angle maps are {list(angle.shape)} but {path} is {[height, width]}"
                )
        scale = checks.number("divisor", cube.divisor or 1, 1e-30, 1e30)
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
            placement = {"crs": raster.dataset.crs, "transform": raster.dataset.transform}
            divisor = raster.divisor if divisor is None else divisor
            yield _Cube(raster.shape, raster.read, divisor, raster.wavelengths, placement)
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


@contextmanager
def _writing(target: Path, cube: _Cube) -> Iterator[Callable[[int, Values], object]]:
    """Writes in a folder of its own, because an image may be several files."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as folder:
        partial = Path(folder) / target.name
        with (_npy if target.suffix.lower() == ".npy" else _image)(partial, cube) as write:
            yield write
        for file in output_files(partial):
            shutil.move(file, target.with_name(file.name))


@contextmanager
def _npy(path: Path, cube: _Cube) -> Iterator[Callable[[int, Values], object]]:
    with path.open("wb") as file:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": cube.shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield lambda top, block: file.write(block.data)


@contextmanager
def _image(path: Path, cube: _Cube) -> Iterator[Callable[[int, Values], object]]:
    import rasterio

    height, width, bands = cube.shape
    driver = _DRIVERS[path.suffix.lower()]
    profile = {
        "height": height,
        "width": width,
        "count": bands,
        "dtype": "float32",
        "nodata": np.nan,
    }
    profile |= {"interleave": "bil"} if driver == "ENVI" else {"bigtiff": "if_safer"}
    # GDAL's cache would otherwise grow to a twentieth of the machine's memory.
    with (
        quiet_about_maps(),
        rasterio.Env(GDAL_CACHEMAX=64 << 20),
        rasterio.open(path, "w", driver=driver, **profile, **(cube.placement or {})) as image,
    ):
        if cube.wavelengths is not None:
            texts = [f"{wavelength:.10g}" for wavelength in cube.wavelengths]
            image.update_tags(
                ns="ENVI", wavelength=f"{{{', '.join(texts)}}}", wavelength_units="Nanometers"
            )
        yield lambda top, block: image.write(
            np.moveaxis(block, -1, 0), window=((top, top + len(block)), (0, width))
        )
