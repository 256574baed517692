"""Finds a scene's parts among a file's variables, by shape and then by the names in common use."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import checks
from hsiforge.core.arrays import Values
from hsiforge.core.scene import QUANTITIES, QUANTITY
from hsiforge.io import pixel_order
from hsiforge.io.lazy import Array, Image, whole
from hsiforge.io.stated import STAMP, Cube, without_fill
from hsiforge.io.units import in_nanometres

CUBE = ("y", "v", "cube", "data", "x", "hsi", "img", "image")
ABUNDANCES = ("s_gt", "a", "abundances", "a_true", "xt", "s")
ENDMEMBERS = ("gt", "m", "e", "endmembers", "m_true", "e_true")
_IN_ROWS = ("gt", "endmembers")
WAVELENGTHS = ("wavelengths", "wavelength", "wavlen", "wl", "wvl", "lambda")
NAMES = ("names", "labels", "label", "cood")
_KEPT_BANDS = ("slctbnds", "slectbands")  # counted from 1
SIZES = (("h", "w"), ("nrow", "ncol"), ("lines", "cols"), ("rows", "cols"), ("height", "width"))
_MOST_BANDS = 5000
_SUMMED = 1 << 14  # pixels that show whether an array is abundances


class Variables:
    """One file's variables. Names match in any letter case."""

    def __init__(self, path: Path, values: Mapping[str, Any], by_columns: bool = False) -> None:
        self.path, self.source, self.values, self.by_columns = path, str(path), values, by_columns
        self.arrays: dict[str, Array] = {name: v for name, v in values.items() if is_array(v)}
        self.taken: Array | None = None  # as the cube
        self.given_size: tuple[int, int] | None = None
        self.has_options = True  # whether its reader's user can say which variable is which

    def named(self, names: Sequence[str]) -> list[Any]:
        return [v for name in names for key, v in self.values.items() if last_name(key) == name]

    def number(self, name: str) -> float | None:
        for value in self.named([name]):
            if isinstance(value, int | float | np.number | np.ndarray):
                array = np.asarray(value)
                if array.size == 1 and array.dtype.kind in "iuf" and np.isfinite(array):
                    return float(array.item())
        return None

    def size(self) -> tuple[int, int] | None:
        if self.given_size:
            return self.given_size
        for height, width in ((self.number(h), self.number(w)) for h, w in SIZES):
            if height and width:
                return checks.size((int(height), int(width)))
        return None

    @property
    def order(self) -> str:
        """Of flat pixels. HySUPP says H and W; MATLAB's other files come from its reshape."""
        return "column" if self.by_columns and not all(map(self.number, SIZES[0])) else "row"

    @property
    def has_image(self) -> bool:
        """Whether it has one, or a size or too many pixels for its arrays to be a list of spectra."""
        shapes = [array.shape for array in self.arrays.values() if len(array.shape) > 1]
        is_long = any(len(shape) > 2 or max(shape) > _MOST_BANDS for shape in shapes)
        is_map = all(array.dtype.kind != "f" for array in self.arrays.values())
        return is_long or is_map or bool(self.size() or self.named(CUBE[:3]))

    @property
    def is_export(self) -> bool:
        return bool(self.named([STAMP, "hsiforge_version"]))

    def choose(
        self, part: str, usual: Sequence[str], fits: Callable[[Array], bool], given: str | None
    ) -> Array | None:
        """The variable that is `part`: the one given, else the only or most usual one that fits."""
        if given is not None:
            name = given.strip("/")
            same = [key for key in self.arrays if name.lower() in (key.lower(), last_name(key))]
            if name not in self.arrays and len(same) != 1:
                raise ValueError(f"{self.source} has no array {given!r}; it has {self.listing()}")
            return self.arrays[name if name in self.arrays else same[0]]
        fitting = [name for name, array in self.arrays.items() if fits(array)]
        for name in usual:
            for key in fitting:
                if last_name(key) == name:
                    return self.arrays[key]
        if len(fitting) > 1:
            way = f"variables={{'{part}': NAME}} (--variable {part}=NAME)"
            raise ValueError(
                f"{' or '.join(fitting)} could be the {part} in {self.source}; "
                + (
                    f"say which with {way}"
                    if self.has_options
                    else f"name the right one {usual[0]}"
                )
            )
        return self.arrays[fitting[0]] if fitting else None

    def listing(self) -> str:
        shapes = (f"{name} {list(array.shape)}" for name, array in self.arrays.items())
        return ", ".join(shapes) or "no arrays"

    def cube(
        self, given: str | None, size: tuple[int, int] | None, order: str | None, pixels: int | None
    ) -> Cube:
        """`size`, or else the number of `pixels` in a truth, tells which axis holds the bands."""
        spectra = (
            [
                a
                for a in self.named(ENDMEMBERS)
                if is_array(a) and len(a.shape) == 2 and min(a.shape) <= checks.MAX_MATERIALS
            ]
            if len(self.arrays) > 1
            else []
        )
        images = [
            a
            for a in self.arrays.values()
            if len(a.shape) in (2, 3)
            and material_axis(a) is None
            and not any(a is each for each in spectra)
        ]
        largest = max((math.prod(image.shape) for image in images), default=0)
        found = self.taken = self.choose(
            "cube",
            CUBE,
            lambda a: math.prod(a.shape) == largest and any(a is i for i in images),
            given,
        )
        if found is None or len(found.shape) not in (2, 3):
            raise ValueError(f"{self.source} holds no cube; it has {self.listing()}")
        shape, alternative = found.shape, None
        first, last = (self.wavelengths(bands) is not None for bands in (shape[0], shape[-1]))
        if len(shape) == 3:
            image = Image.of(found, 1, 2) if first and not last else Image.of(found)
            alternative = Image.of(found, 1, 2) if first == last else None
        else:
            count = math.prod(size) if size else pixels
            # Unless something says otherwise, a list is longer in pixels than in bands.
            along = (
                1
                if count == shape[1]
                else 0
                if count == shape[0]
                else int(first if first != last else shape[0] < shape[1])
            )
            image = self.unflattened(found, along, size, order)
        quantity = next((str(each) for each in self.named([QUANTITY])), None)
        return Cube(
            (self.path,),
            image,
            bands_first=alternative,
            divisor=self.number("maxvalue"),
            quantity=quantity if quantity in QUANTITIES else None,
            is_exact=self.is_export,
        )

    def unflattened(
        self, flat: Array, pixels: int, size: tuple[int, int] | None, order: str | None
    ) -> Image:
        size = size or pixel_order.square_size(flat, pixels, self.source)
        order = order or pixel_order.smoother_order(flat, pixels, size, self.order)
        return pixel_order.as_image(flat, pixels, size, order, self.source)

    def abundances(self, pixels: int | None, given: str | None) -> tuple[Array, int] | None:
        """And the axis of their materials. Refuses what is named so but is not."""

        def fits(array: Array) -> bool:
            axis = material_axis(array)
            return axis is not None and pixels in (
                None,
                math.prod(array.shape) // array.shape[axis],
            )

        found = self.choose("abundances", ABUNDANCES, fits, given)
        if found is None:
            named = (a for a in self.named(ABUNDANCES[:4]) if is_array(a) and a is not self.taken)
            if (found := next((a for a in named if len(a.shape) in (2, 3)), None)) is None:
                return None
        axis = material_axis(found)
        if axis is None:
            raise ValueError(
                f"the abundances {list(found.shape)} in {self.source} do not sum to 1 over an axis "
                f"of at most {checks.MAX_MATERIALS} materials"
            )
        if not fits(found):
            raise ValueError(
                f"the abundances {list(found.shape)} in {self.source} do not fit a cube of "
                f"{pixels} pixels; are they of another scene?"
            )
        return found, axis

    def endmembers(self, materials: int | None, bands: int, given: str | None) -> Values | None:
        """[R, bands], if it has such."""

        def fits(array: Array) -> bool:
            count = math.prod(array.shape) // bands
            return (
                array is not self.taken
                and len(array.shape) == 2
                and bands in array.shape
                and (count == materials if materials else count <= checks.MAX_MATERIALS)
            )

        found = self.choose("endmembers", ENDMEMBERS, fits, given)
        if found is None or not fits(found):
            wide = self.named(ENDMEMBERS) if found is None else [found]
            narrowed = (self._on_kept_bands(a, bands) for a in wide if isinstance(a, np.ndarray))
            if (found := next((array for array in narrowed if fits(array)), None)) is None:
                return None
        # Where both axes are as long, the name tells: MATLAB's M and E hold spectra in columns.
        in_rows = found.shape[1] == bands and any(found is each for each in self.named(_IN_ROWS))
        values = without_fill(whole(found))
        return values if in_rows or found.shape[0] != bands else values.T

    def wavelengths(self, bands: int) -> Values | None:
        """In nanometres."""
        for listed in self.named(WAVELENGTHS):
            if isinstance(listed, np.ndarray | float) and np.asarray(listed).dtype.kind in "iuf":
                values = self._on_kept_bands(np.ravel(listed), bands)
                if len(values) == bands:
                    return in_nanometres(values)[0]
        return None

    def names(self, materials: int) -> tuple[str, ...] | None:
        for values in self.named(NAMES):
            if isinstance(values, np.ndarray) and values.dtype == np.uint8 and values.ndim == 2:
                values = [row.tobytes().decode("latin-1") for row in values]
            texts = values if isinstance(values, list) else np.ravel(values).tolist()
            if len(texts) == materials and all(isinstance(text, str) for text in texts):
                numbered = all(text.startswith(f"{n}-") for n, text in enumerate(texts, 1))
                return tuple((re.sub(r"^\d+-", "", t) if numbered else t).strip() for t in texts)
        return None

    def _on_kept_bands(self, array: Values, bands: int) -> Values:
        """Some truths are on all of a sensor's bands, and list those that the cube has."""
        axis = int(np.argmax(array.shape)) if array.ndim else 0
        for kept in (np.ravel(a) for a in self.named(_KEPT_BANDS) if isinstance(a, np.ndarray)):
            count = array.shape[axis] if array.ndim else 0
            if len(kept) == bands < count and np.isin(kept, range(1, count + 1)).all():
                return array.take(kept.astype(np.int64) - 1, axis)
        return array


def is_array(value: Any) -> bool:
    """Of several real numbers."""
    return hasattr(value, "dtype") and value.dtype.kind in "iuf" and math.prod(value.shape) > 1


def material_axis(array: Array) -> int | None:
    """The last or first axis if nearly all pixels sum to 1 along it."""
    if (depth := len(array.shape)) not in (2, 3):
        return None
    for axis in (depth - 1, 0):
        if array.shape[axis] <= checks.MAX_MATERIALS:
            step = max(
                1, int((math.prod(array.shape) / array.shape[axis] / _SUMMED) ** (1 / (depth - 1)))
            )
            key = tuple(slice(None, None, 1 if each == axis else step) for each in range(depth))
            if are_shares(np.moveaxis(array[key], axis, -1).reshape(-1, array.shape[axis])):
                return axis
    return None


def are_shares(pixels: Values) -> bool:
    sums = without_fill(pixels).sum(1, dtype=np.float64)
    sums = sums[np.isfinite(sums) & (sums != 0)]
    return bool(sums.size > pixels.shape[1] and np.mean(np.abs(sums - 1) < 0.02) > 0.9)


def last_name(name: str) -> str:
    """A variable's name, without its struct or group."""
    return re.split("[./]", name)[-1].lower()
