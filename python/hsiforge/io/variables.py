"""Reads the named arrays of a file."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.io.layouts import Variables
from hsiforge.io.rasters import open_raster

ARRAY_SUFFIXES = (".mat", ".npy", ".npz")
MAX_RASTER_VALUES = 2**32


def open_variables(path: Path) -> Variables:
    """An image counts as a file with a cube, less its bad bands, and what its header states."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return Variables(str(path), _read_arrays(path))
    with open_raster(path) as raster:
        if math.prod(raster.shape) > MAX_RASTER_VALUES:
            raise ValueError(f"{path} is {list(raster.shape)}, over the limit of 2^32 values")
        good, wavelengths = raster.good_bands, raster.wavelengths
        values = {
            "cube": raster.read()[..., slice(None) if good.all() else good],
            "maxValue": raster.divisor,
        }
        if wavelengths is not None:
            values["wavelengths"] = wavelengths[good]
    return Variables(str(path), values)


def _read_arrays(path: Path) -> dict[str, Any]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            return {path.stem: np.load(path, allow_pickle=False)}
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        from pymatreader import read_mat

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about MATLAB objects, which no scene is stored in
            variables = read_mat(str(path))
    except MemoryError:
        raise
    except Exception as error:  # each library has its own kinds for a cut or foreign file
        raise ValueError(f"{path} is damaged or is not a {suffix} file: {error}") from None
    return {name: value for name, value in variables.items() if not name.startswith("__")}
