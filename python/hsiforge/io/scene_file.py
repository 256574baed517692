"""A scene that stays in its file until a part of it is asked for."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hsiforge import runtime
from hsiforge.core.arrays import Values
from hsiforge.core.fields import IMAGE
from hsiforge.core.scene import Scene
from hsiforge.io.exported import left_out
from hsiforge.io.formats import Format
from hsiforge.io.lazy import Image, Window, check_size, size_of, thinned
from hsiforge.io.scale import BRIGHTEST, Scale, fitted_divisor, level_of
from hsiforge.io.screening import Survey, are_noise, on_bands
from hsiforge.io.selection import in_words
from hsiforge.io.stated import Cube, Placement
from hsiforge.io.truth import Truth
from hsiforge.library import Library

_log = logging.getLogger("hsiforge")


@dataclass(frozen=True, eq=False)
class SceneFile:
    """A scene that stays in its file until a part is asked for; `open_scene` gives it.

    A window is two slices, of rows and of columns of the file. A place is the same, counted within
    the chosen window.
    """

    format: Format
    stated: Cube
    survey: Survey
    truth: Truth
    window: Window
    """The part of the file that was chosen."""
    chosen: Values  # whether the user asked for each of the file's bands
    scale: Scale
    quantity: str
    """What its values are, as in `Scene.quantity`."""

    @property
    def source(self) -> str:
        """The file's name, for messages."""
        return self.stated.source

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that it is read from."""
        return *self.stated.files, *self.truth.files

    @property
    def bands(self) -> Values:
        """[B]: the numbers in the file, from 0, of the bands that are read."""
        return self.survey.bands[self._kept]

    @property
    def shape(self) -> tuple[int, int, int]:
        """H, W and B of the chosen window and bands."""
        return *size_of(self.window), len(self.bands)

    @property
    def wavelengths(self) -> Values | None:
        """[B] in nanometres, if they are known."""
        return None if self.stated.wavelengths is None else self.stated.wavelengths[self.bands]

    @property
    def placement(self) -> Placement:
        """Where its window lies on a map: the `crs` and `transform` that rasterio takes."""
        if not (found := self.stated.placement()):
            return {}
        grid, (rows, columns) = found["transform"], self.window
        left = grid.c + grid.a * columns.start + grid.b * rows.start
        top = grid.f + grid.d * columns.start + grid.e * rows.start
        return found | {"transform": type(grid)(grid.a, grid.b, left, grid.d, grid.e, top)}

    @cached_property
    def divisor(self) -> float:
        """What the stored values are divided by. Counts of no known scale get the whole file's
        largest, whatever the window."""
        if self.scale.divisor is not None:
            return self.scale.divisor
        values = self.survey.values
        largest = float(
            np.nanmax([np.fmax.reduce(values.read(*w), None) for w, _ in values.blocks()])
        )
        _log.warning(
            "%s states no scale: dividing by %g, its largest value. Give divisor (--divisor) to "
            "make reflectance of it",
            self.source,
            largest,
        )
        return largest

    @cached_property
    def cube(self) -> Image:
        """Of the whole file."""
        image, divisor = on_bands(self.survey.values, self._kept), self.divisor
        is_double = self.truth.is_as_written and self.stated.image.dtype == np.float64

        def divided(values: Values) -> Values:
            with np.errstate(invalid="ignore", over="ignore"):
                return values if divisor == 1 else np.divide(values, divisor, out=values)

        return image.through(divided, image.shape[2], np.float64 if is_double else np.float32)

    @runtime.isolated
    def read(self, window: Window | None = None) -> Scene:
        """All of it, or a window of the file, with its truth."""
        window = window or self.window
        check_size(self.source, (*size_of(window), len(self.bands)))
        is_whole = size_of(window) == self.stated.image.shape[:2]
        found = {**self.truth.arrays}
        for name, image in self.truth.maps.items():
            # A coarser image has no place in a window.
            if (is_fine := self.truth.fields[name].axes[:2] == IMAGE) or is_whole:
                values = image.gather(window if is_fine else None)
                found[name] = values.reshape(*values.shape[:2], *self.truth.layers.get(name, (-1,)))
        for name, values in found.items():
            for axis, kind in enumerate(self.truth.fields[name].axes):
                if kind == "band" and len(self.bands) < len(self.chosen):
                    found[name] = values = values.take(self.bands, axis)
                elif kind == "x" and name in self.truth.arrays:
                    found[name] = values = values[(*[slice(None)] * axis, window[1])]
        if "endmembers" in found and not self.truth.is_as_written:
            found["endmembers"] = (found["endmembers"] / self._endmember_divisor).astype(np.float32)
        variability = self.truth.variability
        if variability is not None and not (is_whole and len(self.bands) == len(self.chosen)):
            variability = left_out(f"{self.source}, read with these options,")
        scene = self._scene(self.cube.gather(window), found)
        return scene.replace(
            names=self.truth.names,
            drawn={
                name: torch.from_numpy(np.asarray(each)) for name, each in self.truth.drawn.items()
            },
            variability=scene.variability or variability,
        )

    def thinned(self, values: int) -> Window:
        """Its window, with every nth row and column, so that it has at most that many values."""
        layers = len(self.bands) + sum(image.shape[2] for image in self.truth.maps.values())
        step = 1
        while (
            math.prod(size := size_of(thinned(self.window, step, step))) * layers > values
            and max(size) > 1
        ):
            step += 1
        return thinned(self.window, step, step)

    def blocks(self, values: int) -> Iterator[tuple[Window, Scene]]:
        """Its parts of about that many values, each with its place. They have no truth."""
        mask = self.truth.maps.get("mask")
        for window, place in self.cube.blocks(self.window, values):
            known = {} if mask is None else {"mask": mask.gather(window)[..., 0]}
            yield place, self._scene(self.cube.gather(window), known)

    @cached_property
    def noisy_bands(self) -> Values:
        """[n]: the numbers of the bands that hold so much noise as to rule an unmixing."""
        is_judged = self.stated.is_spectral and not self.stated.is_exact
        return self.survey.bands[
            (are_noise(self.survey.spectra) if is_judged else False) & self._kept
        ]

    def without_noisy_bands(self) -> "SceneFile":
        """The same file less its `noisy_bands`, which a warning names."""
        if len(self.noisy_bands) in (0, len(self.bands)):
            return self
        listed = in_words(self.noisy_bands, self.stated.wavelengths)
        _log.warning("dropping the bands of %s that are mostly noise: %s", self.source, listed)
        return replace(
            self, chosen=self.chosen & ~np.isin(np.arange(len(self.chosen)), self.noisy_bands)
        )

    def with_library(
        self, library: Library, needs_scale: bool = True
    ) -> tuple["SceneFile", Library]:
        """Both on the bands that they share and on one scale, which counts get from the spectra."""
        if self.quantity != "counts":
            library.check_comparable(self.quantity, self.source)
        library = self._on_bands(library)
        shared = np.asarray(np.isfinite(library.spectra).all(0))
        if shared.sum() < min(2, len(shared)):
            raise ValueError(f"{self.source} has no bands in which all the spectra have a value")
        chosen = np.isin(np.arange(len(self.chosen)), self.bands[shared])
        if not shared.all():
            lost = in_words(self.bands[~shared], self.stated.wavelengths)
            _log.warning("the spectra have no values in bands %s; those are left out", lost)
        file, library = replace(self, chosen=chosen), library.on(shared)
        if self.quantity != "counts":
            return file, library
        divisor = fitted_divisor(self.survey.spectra[:, file._kept], library.spectra)
        if divisor is None and needs_scale:
            raise ValueError(
                f"{self.source} holds counts of no stated scale, and the spectra do not fit them well "
                "enough to give it; give divisor (--divisor)"
            )
        if divisor is not None:
            _log.warning(
                "%s states no scale: dividing by %g, which fits the spectra", self.source, divisor
            )
            file = replace(
                file, scale=Scale(divisor, "which fits the spectra"), quantity=library.quantity
            )
        return file, replace(library, quantity=file.quantity)

    def _on_bands(self, library: Library) -> Library:
        centres, widths = self.stated.wavelengths, self.stated.widths
        if centres is not None and library.wavelengths is not None:
            return library.seen_by(
                centres[self.bands], None if widths is None else widths[self.bands]
            )
        own = self.stated.bands_listed(library.spectra.shape[1], self.survey.bands, self.bands)
        if own is None:
            lacking = (
                "wavelengths (--wavelengths)"
                if centres is None
                else "theirs (--library-wavelengths)"
            )
            raise ValueError(
                f"the spectra have {library.spectra.shape[1]} bands but {self.source} has "
                f"{len(self.chosen)}; to resample them, give {lacking}"
            )
        return replace(library.on(np.isin(own, self.bands)), wavelengths=self.wavelengths)

    @property
    def _kept(self) -> Values:
        return self.chosen[self.survey.bands]

    @cached_property
    def _endmember_divisor(self) -> float:
        spectra = self.truth.arrays["endmembers"][:, self.survey.bands]
        if level_of(spectra) <= BRIGHTEST:
            return 1.0
        if level_of(self.survey.spectra) > BRIGHTEST:
            return self.divisor
        maps = self.truth.maps.get("abundances")
        shares = None if maps is None else maps.pixels_in(self.survey.windows)
        if (ratio := fitted_divisor(self.survey.spectra / self.divisor, spectra, shares)) is None:
            raise ValueError(
                f"the endmembers in {self.truth.files[0]} are counts that do not fit the reflectance "
                f"of {self.source}; store both on one scale"
            )
        return 1 / ratio

    def _scene(self, cube: Values, truth: dict[str, Any]) -> Scene:
        arrays = {
            name: torch.from_numpy(np.require(each, requirements="C"))
            for name, each in truth.items()
        }
        arrays["cube"] = torch.from_numpy(cube)
        if not self.truth.is_as_written or not np.isnan(self.stated.fill).all():
            arrays["mask"] = arrays.get("mask", True) & arrays["cube"].sum(-1).isfinite()
        if "abundances" in arrays and not self.truth.is_as_written:
            labelled = arrays["abundances"].sum(-1).isfinite()
            if self.truth.kind == "abundances" and (
                count := int((~labelled & arrays["mask"]).sum())
            ):
                _log.warning("%d pixels' abundances are off the simplex; they are masked", count)
            arrays["mask"] &= labelled
        centres = None if self.wavelengths is None else torch.from_numpy(self.wavelengths)
        return Scene.of(arrays, self.truth.fields, wavelengths=centres, quantity=self.quantity)
