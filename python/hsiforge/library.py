"""Spectral libraries, and the bundled selection from the USGS's."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from hsiforge.core.arrays import ArrayLike, Floats, Values
from hsiforge.sensor.bands import covered, nearest_gap, responses

__all__ = ["Library", "usgs", "usgs1995"]

USUAL_BANDS = np.arange(400.0, 2441.0, 10.0)  # nm
_SAME = 0.06  # nm; lists of one sensor's bands are often rounded to a tenth


@dataclass(frozen=True, eq=False)
class Library:
    """K named spectra on the same B bands."""

    names: tuple[str, ...]
    """One for each spectrum."""
    spectra: Floats
    """[K, B]; NaN where one was not measured."""
    wavelengths: Floats | None
    """[B] in nanometres, if they are known."""
    groups: tuple[str, ...] = ()
    """Each spectrum's class, if they have any."""
    quantity: str = "reflectance"
    """What the values are, as for a `Scene`."""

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
        """Those of its spectra, in that order."""
        names, groups = (
            [texts[row] for row in rows if texts] for texts in (self.names, self.groups)
        )
        return replace(
            self, names=tuple(names), spectra=self.spectra[list(rows)], groups=tuple(groups)
        )

    def on(self, bands: Values) -> "Library":
        """On some of its own bands, by number or by flags."""
        centres = None if self.wavelengths is None else self.wavelengths[bands]
        return replace(self, spectra=self.spectra[:, bands], wavelengths=centres)

    def check_comparable(self, quantity: str, source: str) -> None:
        """Refuses a cube of another quantity."""
        if quantity != self.quantity:
            scale = "give its divisor (--divisor)" if quantity == "counts" else "convert one"
            raise ValueError(
                f"{source} is {quantity} but the spectra are {self.quantity}; {scale}, or give the "
                "right quantity (--quantity, --library-quantity)"
            )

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
        own = self._own_bands(centres)
        return (
            self.resampled(centres) if own is None or own.min() < 0 else self.on(own)
        ).complete()

    def seen_by(self, centres: Values, widths: Values | None = None) -> "Library":
        """On a sensor's bands, with NaN in those that lie beyond its own or in a gap of them."""
        assert self.wavelengths is not None
        spectra, own = np.full((len(self.spectra), len(centres)), np.nan), self._own_bands(centres)
        if own is not None:
            spectra[:, own >= 0] = self.spectra[:, own[own >= 0]]
        else:
            if widths is None or not (widths > 0).all():
                widths = np.maximum(nearest_gap(centres), 1e-3) if len(centres) > 1 else np.ones(1)
            seen = covered(self.wavelengths, centres, widths) & self._spans(centres)
            if seen.any():
                spectra[:, seen] = self.resampled(centres[seen], widths[seen]).spectra
        return replace(self, spectra=spectra, wavelengths=centres)

    def _spans(self, centres: Values) -> Values:
        assert self.wavelengths is not None
        return (centres >= self.wavelengths.min() - _SAME) & (
            centres <= self.wavelengths.max() + _SAME
        )

    def _own_bands(self, centres: Values) -> Values | None:
        """Which of its bands each of those is, or -1, if it was measured by the same sensor: those
        that both have are most of either's, where their ranges overlap."""
        assert self.wavelengths is not None
        if centres.shape == self.wavelengths.shape and np.allclose(
            centres, self.wavelengths, atol=_SAME
        ):
            return np.arange(len(centres))
        gaps = np.abs(self.wavelengths[:, None] - centres)
        own = np.where(gaps.min(0) <= _SAME, gaps.argmin(0), -1)
        within = (self.wavelengths >= centres.min() - _SAME) & (
            self.wavelengths <= centres.max() + _SAME
        )
        shared = np.count_nonzero(own >= 0)
        return (
            own
            if shared > 1 and shared > 0.6 * max(within.sum(), self._spans(centres).sum())
            else None
        )

    def resampled(self, centres: ArrayLike, widths: ArrayLike | None = None) -> "Library":
        """On Gaussian bands; NaN in a band that a spectrum covers less than half of."""
        if self.wavelengths is None:
            raise ValueError("these spectra have no wavelengths, so they cannot be resampled")
        weights = responses(self.wavelengths, centres, widths)
        measured = np.isfinite(self.spectra)
        total, shares = (
            np.einsum("kb,bc->kc", v, weights)
            for v in (np.where(measured, self.spectra, 0), measured)
        )
        spectra = np.where(shares >= 0.5, total / np.maximum(shares, 0.5), np.nan)
        return replace(self, spectra=spectra, wavelengths=np.asarray(centres).astype(np.float64))


def usgs() -> Library:
    """Measured reflectances from the USGS Spectral Library, every 2 nm, under short names.

    Their groups are "vegetation", "snow", "water", "mineral" and "igneous". The last are rock-forming
    minerals from `usgs1995`, and so resolve only about 10 nm.
    """
    return _bundled("usgs")


def usgs1995() -> Library:
    """The USGS library of 1995 on AVIRIS's 224 bands: 498 reflectances, nearly all of minerals.

    Each one's group is its mineral in lower case, such as "olivine".
    """
    return _bundled("usgs1995")


def usual_draws() -> Library:
    """Those of `usgs` that serve where none is named: all but the coarser igneous ones."""
    whole = usgs()
    return whole.select([row for row, group in enumerate(whole.groups) if group != "igneous"])


@cache
def _bundled(name: str) -> Library:
    with np.load(Path(__file__).parent / "data" / f"{name}.npz") as file:
        spectra, wavelengths = (file[key].astype(np.float64) for key in ("spectra", "wavelengths"))
        spectra.flags.writeable = wavelengths.flags.writeable = False
        return Library(
            tuple(file["names"].tolist()), spectra, wavelengths, tuple(file["groups"].tolist())
        )
