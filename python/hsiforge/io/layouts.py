"""Finds a scene's parts among a file's variables, by shape and then by the names in common use."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core import checks
from hsiforge.core.arrays import Values

BRIGHTEST = 2.0  # reflectance; data well above it are counts
_FILL = 1e30  # values this large in size stand for no data

CUBE = ("y", "v", "cube", "data", "x", "hsi", "img", "image")
ABUNDANCES = ("s_gt", "a", "abundances", "a_true", "xt", "s")
ENDMEMBERS = ("gt", "m", "e", "endmembers", "m_true", "e_true")
_IN_ROWS = ("gt", "endmembers")
WAVELENGTHS = ("wavelengths", "wavelength", "wavlen", "wl", "wvl", "lambda")
NAMES = ("names", "labels", "label", "cood")
_KEPT_BANDS = ("slctbnds", "slectbands")  # counted from 1
SIZES = (("h", "w"), ("nrow", "ncol"), ("lines", "cols"), ("rows", "cols"), ("height", "width"))


class Variables:
    """One file's variables. Names match in any letter case."""

    def __init__(self, source: str, values: Mapping[str, Any], image: Path | None = None) -> None:
        self.source, self.values, self.image = source, values, image
        self._cube: Values | None = None
        self.arrays: dict[str, Values] = {
            name: value
            for name, value in values.items()
            if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.size > 1
        }

    def named(self, names: Sequence[str]) -> list[Any]:
        return [v for name in names for key, v in self.values.items() if _last(key) == name]

    def number(self, name: str) -> float | None:
        for value in map(np.asarray, self.named([name])):
            if value.size == 1 and value.dtype.kind in "iuf":
                return float(value.item())
        return None

    def size(self) -> tuple[int, int] | None:
        for height, width in ((self.number(h), self.number(w)) for h, w in SIZES):
            if height and width:
                return checks.size((int(height), int(width)))
        return None

    def is_row_major(self) -> bool:
        """HySUPP flattens by rows, and says H and W; everything else comes from MATLAB's reshape."""
        return not self.source.lower().endswith(".mat") or all(map(self.number, SIZES[0]))

    def choose(
        self, part: str, usual: Sequence[str], fits: Callable[[Values], bool], given: str | None
    ) -> Values | None:
        """The variable that is `part`: the one given, else the only or most usual one that fits."""
        if given is not None:
            if given not in self.arrays:
                raise ValueError(f"{self.source} has no array {given!r}; it has {self.listing()}")
            return self.arrays[given]
        fitting = [name for name, array in self.arrays.items() if fits(array)]
        for name in usual:
            for key in fitting:
                if _last(key) == name:
                    return self.arrays[key]
        if len(fitting) > 1:
            raise ValueError(
                f"{' or '.join(fitting)} could be the {part} in {self.source}; say which with "
                f"variables={{'{part}': NAME}} (--variable {part}=NAME)"
            )
        return self.arrays[fitting[0]] if fitting else None

    def listing(self) -> str:
        shapes = (f"{name} {list(array.shape)}" for name, array in self.arrays.items())
        return ", ".join(shapes) or "no arrays"

    def cube(self, given: str | None) -> Values:
        images = [a for a in self.arrays.values() if a.ndim in (2, 3) and material_axis(a) is None]
        largest = max((image.size for image in images), default=0)
        found = self.choose(
            "cube", CUBE, lambda a: a.size == largest and any(a is i for i in images), given
        )
        if found is None or found.ndim not in (2, 3):
            raise ValueError(f"{self.source} holds no cube; it has {self.listing()}")
        self._cube = found
        return found

    def abundances(self, pixels: int | None, given: str | None) -> Values | None:
        """With materials last, as an image or flat. Refuses what is named so but is not."""

        def fits(array: Values) -> bool:
            axis = material_axis(array)
            return axis is not None and pixels in (None, array.size // array.shape[axis])

        found = self.choose("abundances", ABUNDANCES, fits, given)
        if found is None:
            named = [
                a
                for a in self.named(ABUNDANCES[:4])
                if np.ndim(a) in (2, 3) and a is not self._cube
            ]
            if not named:
                return None
            found = named[0]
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
        return np.moveaxis(found, axis, -1)

    def endmembers(self, materials: int | None, bands: int, given: str | None) -> Values | None:
        def fits(array: Values) -> bool:
            count = array.size // bands
            return (
                array.ndim == 2
                and bands in array.shape
                and (count == materials if materials else count <= checks.MAX_MATERIALS)
            )

        found = self.choose("endmembers", ENDMEMBERS, fits, given)
        if found is None:
            narrowed = (self._on_kept_bands(array, bands) for array in self.named(ENDMEMBERS))
            found = next((array for array in narrowed if fits(array)), None)
        if found is not None and not fits(found):
            raise ValueError(
                f"{given} {list(found.shape)} cannot be endmembers of {bands} bands in {self.source}"
            )
        if found is None or found.shape[0] != bands:
            return found
        # Where both axes are as long, the name tells: MATLAB's M and E hold spectra in columns.
        in_rows = found.shape[1] == bands and any(found is each for each in self.named(_IN_ROWS))
        return found if in_rows else found.T

    def wavelengths(self, bands: int) -> Values | None:
        for listed in self.named(WAVELENGTHS):
            values = self._on_kept_bands(np.ravel(listed), bands)
            if np.size(values) == bands and np.asarray(values).dtype.kind in "iuf":
                return np.ravel(values)
        return None

    def names(self, materials: int) -> tuple[str, ...] | None:
        for values in self.named(NAMES):
            if isinstance(values, np.ndarray) and values.dtype == np.uint8 and values.ndim == 2:
                values = [row.tobytes().decode("latin-1") for row in values]
            texts = np.ravel(np.asarray(values, dtype=object)).tolist()
            if len(texts) == materials and all(isinstance(text, str) for text in texts):
                numbered = all(text.startswith(f"{n}-") for n, text in enumerate(texts, 1))
                return tuple((re.sub(r"^\d+-", "", t) if numbered else t).strip() for t in texts)
        return None

    def _on_kept_bands(self, values: Any, bands: int) -> Values:
        """Some truths are on all of a sensor's bands, and list those that the cube has."""
        array = np.asarray(values)
        axis = int(np.argmax(array.shape)) if array.ndim else 0
        for kept in map(np.ravel, self.named(_KEPT_BANDS)):
            whole = array.shape[axis] if array.ndim else 0
            if len(kept) == bands < whole and np.isin(kept, range(1, whole + 1)).all():
                return array.take(kept.astype(np.int64) - 1, axis)
        return array


def material_axis(array: Values) -> int | None:
    """The first or last axis if nearly all pixels sum to 1 along it."""
    if array.ndim not in (2, 3):
        return None
    for axis in (-1, 0):
        if array.shape[axis] <= checks.MAX_MATERIALS:
            sums = array.sum(axis, dtype=np.float64)
            sums = sums[np.isfinite(sums) & (sums != 0)]
            if sums.size > array.shape[axis] and np.mean(np.abs(sums - 1) < 0.02) > 0.9:
                return axis
    return None


def _last(name: str) -> str:
    """A variable's name, or a field's without its struct."""
    return name.rpartition(".")[2].lower()


def are_counts(values: Values) -> bool:
    """Whether the values still need dividing to be reflectance."""
    return bool(np.count_nonzero(values > BRIGHTEST) > 0.01 * np.isfinite(values).sum())


def without_fill(stored: Values) -> Values:
    """A contiguous copy in a float type that holds the values, with NaN for fill."""
    values = stored.astype(np.result_type(stored, np.float32), order="C")
    values[np.abs(values) >= _FILL] = np.nan
    return values
