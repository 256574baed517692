"""Spectral libraries, and the bundled selection from the USGS's."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from hsiforge.core.arrays import ArrayLike, Floats
from hsiforge.sensor.bands import responses

USUAL_BANDS = np.arange(400.0, 2441.0, 10.0)  # nm


@dataclass(frozen=True, eq=False)
class Library:
    names: tuple[str, ...]
    spectra: Floats  # [K, B]; NaN where one was not measured
    wavelengths: Floats | None  # [B], in nanometres
    groups: tuple[str, ...] = ()

    def rows(self, names: Sequence[str]) -> list[int]:
        """Where the named spectra are. Letter case does not matter."""
        known = [name.casefold() for name in self.names]
        for name in names:
            if name.casefold() not in known:
                close = difflib.get_close_matches(name.casefold(), known, cutoff=0.5) or known[:8]
                raise ValueError(f"the library has no spectrum {name!r}; it has {', '.join(close)}")
        return [
            self.names.index(n) if n in self.names else known.index(n.casefold()) for n in names
        ]

    def select(self, rows: Sequence[int]) -> "Library":
        names, groups = (
            [texts[row] for row in rows if texts] for texts in (self.names, self.groups)
        )
        return Library(tuple(names), self.spectra[list(rows)], self.wavelengths, tuple(groups))

    def complete(self) -> "Library":
        """Itself, if every spectrum has a value in every band."""
        for name, spectrum in zip(self.names, self.spectra, strict=True):
            if not (measured := np.isfinite(spectrum)).all():
                if self.wavelengths is None or not measured.any():
                    raise ValueError(f"{name} has no value in {(~measured).sum()} of the bands")
                known, unknown = self.wavelengths[measured], self.wavelengths[~measured]
                raise ValueError(
                    f"{name} has no value at {unknown[0]:g} nm; it was measured from "
                    f"{known.min():g} to {known.max():g} nm, so keep the bands (sensor.bands) within that"
                )
        return self

    def for_cube(self, wavelengths: ArrayLike | None) -> "Library":
        """Complete and on a cube's bands: as it is if it has those, or if either has no wavelengths."""
        if wavelengths is None or self.wavelengths is None:
            return self.complete()
        centres = np.asarray(wavelengths)
        same = centres.shape == self.wavelengths.shape and np.allclose(
            centres, self.wavelengths, atol=0.01
        )
        return (self if same else self.resampled(centres)).complete()

    def resampled(self, centres: ArrayLike, widths: ArrayLike | None = None) -> "Library":
        """On Gaussian bands; NaN in a band that a spectrum covers less than half of."""
        if self.wavelengths is None:
            raise ValueError("these spectra have no wavelengths, so they cannot be resampled")
        weights = responses(self.wavelengths, centres, widths)
        measured = np.isfinite(self.spectra)
        total, covered = (
            np.einsum("kb,bc->kc", v, weights)
            for v in (np.where(measured, self.spectra, 0), measured)
        )
        spectra = np.where(covered >= 0.5, total / np.maximum(covered, 0.5), np.nan)
        return Library(self.names, spectra, np.asarray(centres).astype(np.float64), self.groups)


@cache
def usgs() -> Library:
    """Measured reflectances from the USGS Spectral Library Version 7, every 2 nm."""
    with np.load(Path(__file__).parent / "data" / "usgs.npz") as file:
        spectra, wavelengths = (file[key].astype(np.float64) for key in ("spectra", "wavelengths"))
        spectra.flags.writeable = wavelengths.flags.writeable = False
        return Library(
            tuple(file["names"].tolist()), spectra, wavelengths, tuple(file["groups"].tolist())
        )
