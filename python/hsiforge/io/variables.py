"""Reads the named arrays of a file."""

import math
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.checks import MAX_VALUES
from hsiforge.io.image_reader import STAMP, open_raster
from hsiforge.io.layouts import Variables

ARRAY_SUFFIXES = (".mat", ".npy", ".npz")


def open_variables(path: Path) -> Variables:
    """An image counts as a file with a cube, less its bad bands, and what its header states."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return Variables(str(path), _read_arrays(path))
    with open_raster(path) as raster:
        if math.prod(raster.shape) > MAX_VALUES:
            raise ValueError(f"{path} is {list(raster.shape)}, over the limit of 2^32 values")
        good, wavelengths = raster.good_bands, raster.wavelengths
        values: dict[str, Any] = {
            "cube": raster.read()[..., slice(None) if good.all() else good],
            "maxValue": raster.divisor,
        }
        if all(raster.dataset.descriptions):
            values["names"] = list(raster.dataset.descriptions)  # of materials, in a map of truth
        if wavelengths is not None:
            values["wavelengths"] = wavelengths[good]
        if raster.stamp is not None:
            values[STAMP] = raster.stamp
    return Variables(str(path), values, raster.path)


def _read_arrays(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    try:
        _check_sizes(path)
        if suffix == ".npy":
            return {path.stem: np.load(path, allow_pickle=False)}
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        from pymatreader import read_mat

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about MATLAB objects, which no scene is stored in
            variables = read_mat(str(path))
    except OverflowError:
        raise ValueError(f"{path} holds an array over the limit of 2^32 values") from None
    except MemoryError:
        raise
    except Exception as error:  # each library has its own kinds for a cut or foreign file
        raise ValueError(f"{path} is damaged or is not a {suffix} file: {error}") from None
    return _flattened(variables)


def _flattened(struct: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A struct's fields as variables named STRUCT.FIELD."""
    found: dict[str, Any] = {}
    for name, value in struct.items():
        if isinstance(value, dict):
            found |= _flattened(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            found[prefix + name] = value
    return found


def _check_sizes(path: Path) -> None:
    """A small file may declare, or unpack to, any size."""
    sizes: list[int] = []
    if path.suffix.lower() == ".npy":
        sizes = [np.load(path, mmap_mode="r", allow_pickle=False).size]
    elif path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                with archive.open(member) as file:
                    first = np.lib.format.read_magic(file) == (1, 0)
                    read = (
                        np.lib.format.read_array_header_1_0
                        if first
                        else np.lib.format.read_array_header_2_0
                    )
                    sizes.append(math.prod(read(file)[0]))
    else:
        import h5py
        from scipy.io import whosmat

        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                file.visititems(
                    lambda _, item: sizes.append(math.prod(getattr(item, "shape", None) or ()))
                )
        else:
            sizes = [math.prod(shape) for _, shape, _ in whosmat(path)]
    if max(sizes, default=0) > MAX_VALUES:
        raise OverflowError
