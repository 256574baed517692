"""Scenes as MATLAB variables, in the layouts of HySUPP and of Palsson."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.lazy import whole
from hsiforge.io.manifest import Manifest
from hsiforge.io.pixel_order import as_image

_log = logging.getLogger("hsiforge")

_MOST_BYTES = 2**31 - 2**12  # in one variable of a version 5 file
_OTHER = "truth_"  # before the name of a field that the layouts have no place for


def hysupp(arrays: Mapping[str, Values], names: Sequence[str]) -> dict[str, Any]:
    height, width, bands = arrays["cube"].shape
    variables = {"Y": arrays["cube"].reshape(-1, bands).T, "H": height, "W": width, "L": bands}
    variables |= {"N": height * width, "p": len(names), "labels": np.array(names, str)}
    if "abundances" in arrays:
        variables["A"] = arrays["abundances"].reshape(height * width, -1).T
    if "endmembers" in arrays:
        variables["E"] = arrays["endmembers"].clip(min=0).T
        if (lowest := arrays["endmembers"].min()) < 0:
            _log.warning("HySUPP refuses negative endmembers, so values down to %.2g are 0", lowest)
            variables[f"{_OTHER}endmembers"] = arrays["endmembers"]
    return variables | _others(arrays)


def palsson(arrays: Mapping[str, Values], names: Sequence[str]) -> dict[str, Any]:
    height, width, bands = arrays["cube"].shape
    variables = {"Y": arrays["cube"].T.reshape(bands, -1), "lines": height, "cols": width}
    truth = {"S_GT": "abundances", "GT": "endmembers"}
    variables |= {key: arrays[name] for key, name in truth.items() if name in arrays}
    return variables | {"names": np.array(names, str)} | _others(arrays)


def arrays_in(variables: Mapping[str, Any], manifest: Manifest) -> dict[str, Any]:
    """The inverse of either, but for the shapes."""
    found = {
        key.removeprefix(_OTHER): value
        for key, value in variables.items()
        if key.startswith(_OTHER) or key == "mask"
    }
    shape = manifest.shapes["cube"]
    cube: Any = variables.get("Y")
    if math.prod(np.shape(cube)) != math.prod(shape):
        return {}
    if np.shape(cube) != (shape[2], shape[0] * shape[1]):  # MATLAB drops axes of one
        cube = np.reshape(_held(cube), (shape[2], -1))
    order = "column" if "lines" in variables else "row"
    found["cube"] = as_image(cube, 1, (shape[0], shape[1]), order, "the export")
    if "lines" in variables:
        truth = {"abundances": variables.get("S_GT"), "endmembers": variables.get("GT")}
    else:
        truth = {
            name: np.transpose(_held(variables[key]))
            for name, key in (("abundances", "A"), ("endmembers", "E"))
            if key in variables
        }
        exact, clipped = found.get("endmembers"), truth.get("endmembers")
        if exact is not None and clipped is not None and np.array_equal(exact.clip(min=0), clipped):
            del truth["endmembers"]  # unless they were edited since
    return found | {name: value for name, value in truth.items() if value is not None}


def write(path: Path, variables: dict[str, Any]) -> None:
    from scipy.io import savemat

    # Both layouts' readers expect doubles, as MATLAB writes them.
    floats = {
        k: v for k, v in variables.items() if isinstance(v, np.ndarray) and v.dtype.kind == "f"
    }
    if max(value.size for value in floats.values()) * 8 > _MOST_BYTES:
        raise ValueError("an array is over the 2 GB that a MATLAB file holds; use envi or npz")
    doubles = {name: value.astype(np.float64) for name, value in floats.items()}
    savemat(path, variables | doubles, appendmat=False)


def _held(value: Any) -> Any:
    return whole(value) if hasattr(value, "dtype") else value


def _others(arrays: Mapping[str, Values]) -> dict[str, Values]:
    placed = "cube", "abundances", "endmembers"
    return {
        name if name == "mask" else _OTHER + name: arrays[name]
        for name in arrays
        if name not in placed
    }
