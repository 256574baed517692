"""Users' own spectra."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, Values
from hsiforge.core.scene import checked_quantity, default_names
from hsiforge.io import formats
from hsiforge.io.scale import BRIGHTEST, given_scale, level_of, stated_scale
from hsiforge.io.screening import USUAL_FILL, Screen
from hsiforge.io.stated import Spectra, without_fill
from hsiforge.io.wavelengths import given_wavelengths
from hsiforge.library import Library

_log = logging.getLogger("hsiforge")

_MOST_PERCENT = 150.0
_MOST_FRACTION = 1.25
_DIVISOR = "give the divisor (--library-divisor)"
_CLASS = re.compile(r"class(es)?|groups?|category|level.?1|material|kind", re.IGNORECASE)
_NO_SPECTRA = re.compile(r"^\.|ancillary|_wavelengths_|_bandpass_|readme", re.IGNORECASE)


def read_library(
    path: storage.PathLike,
    *,
    divisor: float | None = None,
    wavelengths: storage.PathLike | ArrayLike | None = None,
    classes: str | None = None,
    quantity: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> Library:
    """The spectra in a file or a folder of them, on nanometres, with NaN where there is no value.

    The options settle what a file does not state: the `divisor` that gives reflectance, the
    `wavelengths`, the heading of the labels that are its `classes`, its `quantity`, and which of its
    `variables` is the "spectra".
    """
    given = {
        checks.one_of("a key of variables", k, ["spectra"]): v for k, v in (variables or {}).items()
    }
    files = _files_in(folder) if (folder := Path(path).expanduser()).is_dir() else [folder]
    stored = [formats.read_spectra(file, given.get("spectra")) for file in files]
    values = [
        without_fill(each.values.astype(np.float64, copy=False), USUAL_FILL) for each in stored
    ]
    kinds = {checked_quantity(quantity or each.quantity or "reflectance") for each in stored}
    if len(kinds) > 1:
        raise ValueError(f"{folder} mixes spectra of {' and '.join(sorted(kinds))}")
    if divisor is not None:
        divisors = [given_scale(divisor).divisor or 1.0] * len(files)
    else:
        divisors = _divisors(files, stored, values) if kinds != {"radiance"} else [1.0] * len(files)
    centres = None if wavelengths is None else given_wavelengths(wavelengths)
    parts = [
        _library(file, each, own / by, centres, classes, next(iter(kinds)))
        for file, each, own, by in zip(files, stored, values, divisors, strict=True)
    ]
    return _merged(folder, files, parts) if folder.is_dir() else parts[0]


def _files_in(folder: Path) -> list[Path]:
    files = [
        file
        for file in sorted(folder.iterdir())
        if formats.holds_only_spectra(file) and not _NO_SPECTRA.search(file.name)
    ]
    if not files:
        raise ValueError(f"{folder} holds no spectra in text or field spectrometers' files")
    return files


def _divisors(files: list[Path], stored: list[Spectra], values: list[Values]) -> list[float]:
    """Those that are stated, and one for all the files that state none."""
    divisors: dict[Path, float] = {}
    levels: dict[Path, float] = {}
    for file, each, spectra in zip(files, stored, values, strict=True):
        if each.divisor and 1 <= each.divisor <= 100 and (each.divisor > 1 or each.quantity):
            divisors[file] = each.divisor  # a dark spectrum in percent stays below 1
        elif each.divisor and (
            found := stated_scale(each.divisor, spectra, str(file), "--library-divisor")
        ):
            divisors[file] = found.divisor or 1.0
        else:
            levels[file] = level_of(spectra)
    shared = 1.0
    if levels and levels[brightest := max(levels, key=levels.__getitem__)] > _MOST_FRACTION:
        level, darkest = levels[brightest], min(levels, key=levels.__getitem__)
        if level > _MOST_PERCENT:
            raise ValueError(
                f"the spectra in {brightest} are counts of about {level:.0f}; {_DIVISOR} that "
                "puts them on a 0 to 1 scale"
            )
        if level <= BRIGHTEST:
            raise ValueError(
                f"the spectra in {brightest} reach {level:g}, bright for fractions and dark for "
                f"percent; {_DIVISOR}"
            )
        if levels[darkest] <= 1:
            raise ValueError(
                f"{brightest} is in percent, but {darkest} may be in fractions; head the columns in "
                f"percent with (%), or {_DIVISOR} of all"
            )
        _log.warning("%s states no scale: reading it as percent", brightest)
        shared = 100.0
    return [divisors.get(file, shared) for file in files]


def _library(
    file: Path,
    stored: Spectra,
    spectra: Values,
    centres: Values | None,
    classes: str | None,
    quantity: str,
) -> Library:
    if not spectra.size:
        raise ValueError(f"{file} holds no spectra")
    if centres is not None and len(centres) != spectra.shape[1]:
        raise ValueError(
            f"there are {len(centres)} wavelengths but {file} has {spectra.shape[1]} bands"
        )
    centres = stored.wavelengths if centres is None else centres
    if centres is not None and not (placed := ~np.isnan(centres)).all():
        centres, spectra = centres[placed], spectra[:, placed]
    if quantity != "radiance":
        _mark_gaps(file, spectra)
    names = default_names(len(spectra))
    names = tuple(own or other for own, other in zip(stored.names or names, names, strict=True))
    return Library(names, spectra, centres, _classes(file, stored, names, classes), quantity)


def _mark_gaps(file: Path, spectra: Values) -> None:
    """Makes NaN of fill, of wild values, and of bands that were set to 0 in every spectrum."""
    if np.fmax.reduce(spectra, None) > BRIGHTEST or np.fmin.reduce(spectra, None) < -0.5:
        wild = Screen.of(spectra, 1.0).wild(spectra) | (spectra <= -1)
        if wild.any():
            _log.warning("%d wild values of %s are left out", wild.sum(), file)
        spectra[wild] = np.nan
    zeroed = (
        (spectra[0] == 0) & ~spectra.any(0)
        if not spectra[0].all()
        else np.zeros(spectra.shape[1], bool)
    )
    if len(spectra) == 1:  # which may be black at a place, though not at two neighbouring ones
        zeroed &= np.r_[False, zeroed[:-1]] | np.r_[zeroed[1:], False]
    if not zeroed.all():
        spectra[:, zeroed] = np.nan


def _classes(
    file: Path, stored: Spectra, names: tuple[str, ...], given: str | None
) -> tuple[str, ...]:
    """The labels under that heading or a usual one; or the names, if many are alike."""
    for heading, labels in stored.labels.items():
        if (
            heading.rstrip(":").casefold() == given.casefold()
            if given
            else _CLASS.fullmatch(heading)
        ):
            return tuple(label or name for label, name in zip(labels, names, strict=True))
    if given:
        listing = ", ".join(repr(heading.rstrip(":")) for heading in stored.labels) or "none"
        raise ValueError(f"{file} has no labels headed {given!r}; it has {listing}")
    return names if 1 < len(set(names)) <= 0.75 * len(names) else ()


def _merged(folder: Path, files: list[Path], parts: list[Library]) -> Library:
    """On all the files' wavelengths together, each spectrum interpolated within its own range."""
    grids = [part.wavelengths for part in parts if part.wavelengths is not None]
    if len(grids) < len(parts):
        lacking = next(
            file for file, part in zip(files, parts, strict=True) if part.wavelengths is None
        )
        raise ValueError(f"{lacking} has no wavelengths, so it cannot join the other spectra")
    grid = np.unique(np.concatenate(grids).round(6))
    names = tuple(name for part in parts for name in part.names)
    if len(grid) * len(names) > checks.MAX_VALUES // 16:
        raise ValueError(
            f"{folder} has {len(names)} spectra on {len(grid)} wavelengths; use fewer files"
        )
    spectra = [
        np.interp(grid, np.sort(own).round(6), spectrum[np.argsort(own)], np.nan, np.nan)
        for part, own in zip(parts, grids, strict=True)
        for spectrum in part.spectra
    ]
    labelled = any(part.groups for part in parts)
    groups = tuple(label for part in parts for label in part.groups or part.names if labelled)
    return Library(names, np.array(spectra), grid, groups, parts[0].quantity)
