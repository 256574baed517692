"""The truth of a scene as a file has it: abundances or a class map, and endmembers."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hsiforge.core import checks
from hsiforge.core.arrays import Values
from hsiforge.core.fields import STANDARD, Field
from hsiforge.core.pixel_endmembers import PixelEndmembers
from hsiforge.io import pixel_order
from hsiforge.io.layouts import Variables, are_shares, last_name
from hsiforge.io.lazy import Array, Image
from hsiforge.io.screening import Survey
from hsiforge.io.stated import Cube, without_fill

_CLASS_MAP = re.compile(r"(.*_)?(gt|labels?|class(es|_?map)|ground_?truth)")


@dataclass(frozen=True, eq=False)
class Truth:
    """Spectra are on all the bands of the cube's file."""

    maps: Mapping[str, Image] = field(default_factory=dict)
    arrays: Mapping[str, Values] = field(default_factory=dict)  # those that are no maps
    names: tuple[str, ...] | None = None
    files: tuple[Path, ...] = ()
    kind: str = "abundances"
    is_as_written: bool = False  # by hsiforge, so that its types, scale and mask stand
    fields: Mapping[str, Field] = field(default_factory=lambda: STANDARD)
    layers: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the axes of a map's
    drawn: Mapping[str, Values] = field(default_factory=dict)
    variability: PixelEndmembers | None = None

    @property
    def materials(self) -> int | None:
        if "endmembers" in self.arrays:
            return len(self.arrays["endmembers"])
        return self.maps["abundances"].shape[2] if "abundances" in self.maps else None

    def only(self, *names: str) -> "Truth":
        maps, arrays = (
            {n: each[n] for n in names if n in each} for each in (self.maps, self.arrays)
        )
        return replace(self, maps=maps, arrays=arrays, drawn={}, is_as_written=False)  # type: ignore[arg-type]


def truth_in(
    file: Variables | Cube,
    cube: Cube,
    survey: Survey,
    given: Mapping[str, str],
    order: str | None,
) -> Truth:
    """Pixel for pixel with the cube, and band for band."""
    size, bands = cube.image.shape[:2], cube.image.shape[2]
    found, readings = maps_in(
        file, size, order, given.get("abundances"), file.source != cube.source
    )
    if readings:
        if not (fitting := [each for each in readings if each.shape[:2] == size]):
            raise ValueError(
                f"the {found.kind} {list(readings[0].shape)} in {file.source} do not fit a cube "
                f"{list(cube.image.shape)}; are they of another scene?"
            )
        best = pixel_order.best_explaining(survey.spectra, survey.windows, fitting)
        found = replace(found, maps={"abundances": best})
    if isinstance(file, Cube):
        return found
    good = np.arange(bands) if cube.good is None else np.flatnonzero(cube.good)
    for own in np.arange(bands), good, survey.bands:
        spectra = file.endmembers(found.materials, len(own), given.get("endmembers"))
        if spectra is not None:
            if found.maps and spectra.shape[0] == spectra.shape[1] == len(survey.bands):
                shares = found.maps["abundances"].pixels_in(survey.windows)
                spectra = pixel_order.best_oriented(survey.spectra, shares, spectra)
            endmembers = np.full((len(spectra), bands), np.nan, spectra.dtype)
            endmembers[:, own] = spectra
            found = replace(found, arrays={"endmembers": endmembers})
            break
    else:
        if "endmembers" in given:
            raise ValueError(
                f"{given['endmembers']} cannot be endmembers of {bands} bands in {file.source}; it "
                f"has {file.listing()}"
            )
    return replace(found, names=file.names(found.materials or 0) or found.names)


def maps_in(
    file: Variables | Cube,
    size: tuple[int, int] | None,
    order: str | None,
    given: str | None,
    is_truth: bool,
) -> tuple[Truth, list[Image]]:
    """What kind of maps it has, and the ways to read them as abundances, the likeliest first.

    Only in a file that `is_truth` does a class map need no telling name.
    """
    if isinstance(file, Cube):
        image = file.values()
        if image.shape[2] == 1:
            return _classes(image, file.classes, file.files)
        sample = image.pixels_in(next(image.spread(1 << 14)))
        if image.shape[2] > checks.MAX_MATERIALS or not are_shares(sample):
            raise ValueError(
                f"{file.source} {list(image.shape)} is neither a class map nor abundances that sum "
                f"to 1 over at most {checks.MAX_MATERIALS} bands"
            )
        return Truth(names=file.names, files=file.files), _either_way(_on_simplex(image))
    labels = _class_map(file, size, given, is_truth)
    found = None if labels and given else file.abundances(size and math.prod(size), given)
    if found is None and labels:
        return _classes(labels.through(without_fill, 1, np.float64), None, (file.path,))
    if found is None:
        return Truth(files=(file.path,)), []
    array, axis = found
    if len(array.shape) == 3:
        readings = _either_way(Image.of(array, 1, 2) if axis == 0 else Image.of(array))
    elif is_truth and size is None:
        readings = [file.unflattened(array, 1 - axis, file.size(), order)]
    else:
        usual = order or file.order
        assert size is not None
        readings = [
            pixel_order.as_image(array, 1 - axis, size, each, file.source)
            for each in (usual, pixel_order.other_order(usual))
        ]
    return Truth(files=(file.path,)), [_on_simplex(each) for each in readings]


def _either_way(image: Image) -> list[Image]:
    return [image, image.turned()]


def _on_simplex(image: Image) -> Image:
    """Mends sums that rounding moved, and makes NaN of pixels with no truth, such as all zeros."""

    def mended(stored: Values) -> Values:
        shares = without_fill(stored)
        sums = shares.sum(-1, keepdims=True, dtype=np.float64)
        labelled = (np.abs(sums - 1) < 0.02) & (shares > -0.02).all(-1, keepdims=True)
        kept = np.where(labelled, np.maximum(shares, 0), np.nan)
        return kept / kept.sum(-1, keepdims=True)

    return image.through(mended, image.shape[2], np.float32)


def _class_map(
    file: Variables, size: tuple[int, int] | None, given: str | None, is_truth: bool
) -> Image | None:
    def fits(array: Array) -> bool:
        if len(array.shape) != 2 or (size and sorted(array.shape) != sorted(size)):
            return False
        image = Image.of(array)
        labels = np.nan_to_num(image.pixels_in(next(image.spread(1 << 14))))
        return array is not file.taken and not (labels % 1).any()

    arrays = {
        name: array
        for name, array in file.arrays.items()
        if given
        or (last_name(name) != "mask" and (is_truth or _CLASS_MAP.fullmatch(last_name(name))))
    }
    usual = [last_name(name) for name in arrays if _CLASS_MAP.fullmatch(last_name(name))]
    candidates = Variables(file.path, arrays)
    candidates.has_options = file.has_options
    found = candidates.choose("abundances", [*usual, "labels"], fits, given)
    return Image.of(found) if found is not None and fits(found) else None


def _classes(
    image: Image, names: tuple[str, ...] | None, files: tuple[Path, ...]
) -> tuple[Truth, list[Image]]:
    """Each label above 0 is a material, which its pixels are pure in."""
    labels = np.zeros(0)
    for window, _ in image.blocks():
        values = image.read(*window)
        labels = np.union1d(labels, values[values > 0])
        if len(labels) > checks.MAX_MATERIALS or (labels % 1).any():
            break
    if not 0 < len(labels) <= checks.MAX_MATERIALS or (labels % 1).any():
        raise ValueError(
            f"{files[0]} is no class map: that has from 1 to {checks.MAX_MATERIALS} whole numbers "
            "above 0, and 0 where there is no label"
        )

    def one_hot(values: Values) -> Values:
        return np.where(values > 0, values == labels, np.float32(np.nan))

    named = tuple(
        names[label] if names and label < len(names) else f"class {label}"
        for label in map(int, labels)
    )
    truth = Truth(names=named, files=files, kind="classes")
    return truth, _either_way(image.through(one_hot, len(labels), np.float32))
