"""Reads hsiforge's own exports back as they were written."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.fields import USUAL, Field
from hsiforge.core.pixel_endmembers import Missing
from hsiforge.core.scene import Scene
from hsiforge.io import formats, matlab
from hsiforge.io.layouts import Variables
from hsiforge.io.lazy import Image, whole
from hsiforge.io.manifest import VARIABLE, Manifest, beside, is_image, manifest_file
from hsiforge.io.stated import Cube
from hsiforge.io.truth import Truth

_log = logging.getLogger("hsiforge")


def left_out(source: object) -> Missing:
    return Missing(
        f"{source} does not hold the scene's per-pixel endmembers; export it with "
        "pixel_endmembers=True (--pixel-endmembers)"
    )


def exported(file: Variables | Cube, stack: ExitStack) -> tuple[Cube, Truth] | None:
    """None for another program's file, and for an export that has been edited into another shape."""
    manifest, stored, files = None, dict[str, Any](), list[Path]()
    if isinstance(file, Cube):
        manifest = _manifest_of(file.files[0], file.stamp) if file.stamp else None
        if manifest is None or list(file.image.shape) != manifest.shapes.get("cube"):
            return None
        stored, files = {"cube": file.image, **manifest.values}, [manifest_file(file.files[0])]
        for name, field in manifest.fields.items():
            if name != "cube" and is_image(field):
                part = _part(beside(file.files[0], name), manifest.stamp, stack)
                stored[name], files = part.image, [*files, *part.files]
    elif VARIABLE in file.values:
        manifest = Manifest.parse(str(file.values[VARIABLE]), file.source)
        stored = matlab.arrays_in(file.values, manifest) if file.by_columns else dict(file.values)
    elif file.is_export and {"cube", "mask"} <= file.values.keys():
        manifest, stored = _first_releases(file), dict(file.values)
    if (
        manifest is None
        or "cube" not in manifest.shapes
        or any(
            name not in stored or math.prod(np.shape(stored[name])) != math.prod(shape)
            for name, shape in manifest.shapes.items()
        )
    ):
        return None
    truth = replace(
        _truth(stored, manifest.fields, manifest.shapes),
        names=None if manifest.names is None else tuple(manifest.names),
        files=tuple(files),
        drawn={name: np.array(value) for name, value in manifest.drawn.items()},
        variability=left_out(file.source) if manifest.lacks_pixel_endmembers else None,
    )
    cube = file if isinstance(file, Cube) else Cube((file.path,), truth.maps["cube"])
    return _apart(cube, truth, manifest.wavelengths, manifest.quantity)


def held(scene: Scene, source: str) -> tuple[Cube, Truth]:
    """A scene in memory, as if it had been exported."""
    arrays = {name: value.detach().cpu().numpy() for name, value in scene.arrays().items()}
    fields = {name: scene.describe(name) for name in arrays}
    truth = replace(
        _truth(arrays, fields, {name: array.shape for name, array in arrays.items()}),
        names=scene.names,
        drawn={name: value.cpu().numpy() for name, value in scene.drawn.items()},
        variability=scene.variability,
    )
    return _apart(
        Cube((Path(source),), truth.maps["cube"]), truth, scene.wavelengths, scene.quantity
    )


def _apart(cube: Cube, truth: Truth, wavelengths: Any, quantity: str | None) -> tuple[Cube, Truth]:
    centres = None if wavelengths is None else np.asarray(wavelengths, np.float64)
    cube = replace(cube, wavelengths=centres, quantity=quantity, is_exact=True, stamp=VARIABLE)
    return cube, replace(truth, maps={name: m for name, m in truth.maps.items() if name != "cube"})


def _truth(
    stored: Mapping[str, Any], fields: Mapping[str, Field], shapes: Mapping[str, Any]
) -> Truth:
    maps, arrays = {}, {}
    for name, field in fields.items():
        value, shape = stored[name], tuple(shapes[name])
        if not isinstance(value, Image):
            value = value if hasattr(value, "dtype") else np.asarray(value, field.dtype)
            if value.shape != shape or not is_image(field):  # MATLAB drops axes of one
                value = np.reshape(whole(value), shape)
        if is_image(field):
            image = value if isinstance(value, Image) else Image.of(value)
            maps[name] = replace(image, dtype=np.dtype(field.dtype))
        else:
            arrays[name] = np.asarray(value, field.dtype)
    layers = {name: tuple(shapes[name][2:]) for name in maps}
    return Truth(maps, arrays, is_as_written=True, fields=fields, layers=layers)


def _first_releases(file: Variables) -> Manifest:
    """Its npz files name their arrays, but do not say whether those are all of the truth."""
    values, centres = file.values, file.values.get("wavelengths")
    return Manifest(
        {name: USUAL[name] for name in USUAL if name in values},
        {name: list(values[name].shape) for name in USUAL if name in values},
        np.ravel(values.get("names", ())).tolist() or None,
        None if centres is None else centres.tolist(),
        {name: value.item() for name, value in values.items() if "." in name},
        True,
        "",
        {},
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


def _part(path: Path, stamp: str, stack: ExitStack) -> Cube:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing; it holds a part of the export's truth")
    _, found = formats.open_cube(path, stack)
    if not isinstance(found, Cube) or found.stamp != stamp:
        raise ValueError(f"{path} belongs to another export than the cube beside it")
    return found
