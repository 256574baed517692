"""Reads hsiforge's own exports back as they were written."""

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hsiforge.core.arrays import Values
from hsiforge.core.fields import USUAL
from hsiforge.core.pixel_endmembers import Missing
from hsiforge.core.scene import Scene
from hsiforge.io import matlab
from hsiforge.io.image_reader import open_raster
from hsiforge.io.layouts import Variables
from hsiforge.io.manifest import VARIABLE, Manifest, beside, is_image, manifest_file

_log = logging.getLogger("hsiforge")


def is_export(file: Variables) -> bool:
    return bool(file.named([VARIABLE, "hsiforge_version"]))


def left_out(source: object) -> Missing:
    return Missing(
        f"{source} does not hold the scene's per-pixel endmembers; export it with "
        "pixel_endmembers=True (--pixel-endmembers)"
    )


def exported_scene(file: Variables) -> Scene | None:
    """None for another program's file, and for an export that has been edited into another shape."""
    if not is_export(file):
        return None
    if file.image is not None:
        manifest = _manifest_of(file.image, file.values[VARIABLE])
        if manifest is None or list(file.values["cube"].shape) != manifest.shapes.get("cube"):
            return None
        stored = {"cube": file.values["cube"], **manifest.values}
        for name, field in manifest.fields.items():
            if name != "cube" and is_image(field):
                stored[name] = _image(beside(file.image, name), manifest.stamp)
    elif VARIABLE not in file.values:
        return _without_manifest(file)
    else:
        manifest = Manifest.parse(str(file.values[VARIABLE]), file.source)
        is_matlab = file.source.lower().endswith(".mat")
        stored = matlab.arrays_in(file.values, manifest) if is_matlab else dict(file.values)
    if any(
        name not in stored or np.size(stored[name]) != math.prod(shape)
        for name, shape in manifest.shapes.items()
    ):
        return None
    arrays = {
        name: _tensor(np.asarray(stored[name], field.dtype).reshape(manifest.shapes[name]))
        for name, field in manifest.fields.items()
    }
    centres = manifest.wavelengths
    return Scene.of(
        arrays,
        manifest.fields,
        names=None if manifest.names is None else tuple(manifest.names),
        wavelengths=None if centres is None else _tensor(np.array(centres)),
        drawn={name: _tensor(np.array(value)) for name, value in manifest.drawn.items()},
        variability=left_out(file.source) if manifest.lacks_pixel_endmembers else None,
    )


def _without_manifest(file: Variables) -> Scene | None:
    """An npz file names its arrays, but does not say whether they are all of the truth."""
    arrays = {name: _tensor(file.values[name]) for name in USUAL if name in file.values}
    if not {"cube", "mask"} <= arrays.keys():
        return None
    centres = file.values.get("wavelengths")
    return Scene.of(
        arrays,
        {},
        names=tuple(file.values["names"].tolist()) or None,
        wavelengths=None if centres is None else _tensor(centres),
        drawn={name: _tensor(value) for name, value in file.values.items() if "." in name},
        variability=left_out(file.source),
    )


def _manifest_of(image: Path, stamp: str) -> Manifest | None:
    if (manifest := Manifest.beside(image)) is None:
        _log.warning(
            "%s has no %s beside it, so it is read without mask and truth",
            image,
            manifest_file(image).name,
        )
    elif manifest.stamp != stamp:
        raise ValueError(f"{manifest_file(image)} belongs to another export than {image}")
    return manifest


def _image(path: Path, stamp: str) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; it holds a part of the export's truth")
    with open_raster(path) as raster:
        if raster.stamp != stamp:
            raise ValueError(f"{path} belongs to another export than the cube beside it")
        return raster.read()


def _tensor(values: Values) -> torch.Tensor:
    return torch.from_numpy(np.require(values, requirements="C"))
