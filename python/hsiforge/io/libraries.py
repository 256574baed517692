"""Users' own spectra."""

import logging
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hsiforge.core import checks, storage
from hsiforge.core.arrays import ArrayLike, Values
from hsiforge.core.scene import default_names
from hsiforge.io.layouts import ENDMEMBERS, WAVELENGTHS, are_counts, material_axis
from hsiforge.io.text import read_lines, read_table
from hsiforge.io.variables import ARRAY_SUFFIXES, open_variables
from hsiforge.io.wavelengths import given_wavelengths, in_nanometres, read_wavelengths
from hsiforge.library import Library

_log = logging.getLogger("hsiforge")

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".asc")
_MOST_PERCENT = 150.0
_USGS_TITLE = re.compile(r"\s*\S+\s+Record=\s*\d+:\s*(.*)")
_AXIS = re.compile(r"^\W*(wave|wl\b|wvl|lambda|λ|nm\b|[uµμ]m\b)", re.IGNORECASE)
_COUNTER = re.compile(r"\W*(band|channel|index|)\W*", re.IGNORECASE)
_NOT_A_SPECTRUM = re.compile(
    r"\W*(sd|std|stdev|standard.?dev\w*|error|uncertainty|fwhm)\W*(\(.*)?", re.IGNORECASE
)
_PERCENT = re.compile(r"percent|[(\[]\s*%\s*[)\]]|\s%$", re.IGNORECASE)


class _Stored(NamedTuple):
    """As a file has them."""

    spectra: Values  # [K, B]
    names: tuple[str, ...] | None
    wavelengths: Values | None
    divisor: float | None = None
    groups: tuple[str, ...] = ()


def read_library(
    path: storage.PathLike,
    *,
    divisor: float | None = None,
    wavelengths: storage.PathLike | ArrayLike | None = None,
) -> Library:
    """The spectra in a file, as reflectance on nanometres, with NaN where there is no value.

    That may be an ENVI library, a table in text (CSV, ECOSTRESS, RELAB, USGS), a MATLAB or NumPy
    file, or a folder of text files. `divisor` and `wavelengths` settle what it does not state.
    """
    if (folder := Path(path).expanduser()).is_dir():
        return _merged(folder, divisor, wavelengths)
    file = storage.existing_file(path)
    suffix = file.suffix.lower()
    read = (
        _from_arrays
        if suffix in ARRAY_SUFFIXES
        else _from_envi
        if suffix in (".sli", ".hdr")
        else _from_text
    )
    stored = read(file)
    spectra = np.array(stored.spectra, np.float64, order="C")
    spectra[~(np.abs(spectra) < 1e30)] = np.nan
    spectra /= checks.number(
        "divisor", _divisor(file, spectra, stored) if divisor is None else divisor, 1e-30, 1e30
    )
    spectra[~(spectra > -1)] = np.nan  # fill values
    centres = None
    if wavelengths is not None:
        centres = given_wavelengths(wavelengths, spectra.shape[1])
    elif stored.wavelengths is not None:
        centres = in_nanometres(stored.wavelengths, str(file))
    return Library(stored.names or default_names(len(spectra)), spectra, centres, stored.groups)


def _divisor(file: Path, spectra: Values, stored: _Stored) -> float:
    # A dark spectrum in percent can stay below 2; one whose header says 10000 cannot.
    if stored.divisor and (stored.divisor <= 100 or are_counts(spectra)):
        return stored.divisor
    if not are_counts(spectra):
        return 1.0
    if (largest := np.nanmax(spectra)) > _MOST_PERCENT:
        raise ValueError(
            f"the spectra in {file} reach {largest:g}; give the divisor that puts them on a 0 to 1 scale"
        )
    _log.warning("%s states no scale: reading it as percent. Set divisor to change that", file)
    return 100.0


def _from_arrays(path: Path) -> _Stored:
    """Bands lie along the axis as long as the wavelengths, or else along the longer one."""
    file = open_variables(path)
    usual = ("spectra", "datalib", *ENDMEMBERS)
    found = file.choose("spectra", usual, lambda a: a.ndim == 2 and material_axis(a) is None, None)
    if found is None:
        raise ValueError(f"{file.source} holds no spectra; it has {file.listing()}")
    if any(found is each for each in file.named(["datalib"])):
        # The USGS library of 1995 begins with columns of wavelengths, widths and channels.
        names = file.names(found.shape[1])
        return _Stored(found.T[3:], names and names[3:], found[:, 0])
    listed = [np.ravel(each) for each in file.named([*WAVELENGTHS, "grid"])]
    bands = len(listed[0]) if listed else max(found.shape)
    if bands not in found.shape:
        raise ValueError(f"{file.source} has {bands} wavelengths but spectra {list(found.shape)}")
    spectra = found if found.shape[1] == bands else found.T
    groups = [np.ravel(each) for each in file.named(["groups"]) if np.size(each) == len(spectra)]
    labels = tuple(str(each).removesuffix(".0") for each in groups[0]) if groups else ()
    return _Stored(spectra, file.names(len(spectra)), listed[0] if listed else None, groups=labels)


def _from_envi(path: Path) -> _Stored:
    from spectral.io import envi

    stem = path.stem.lower().removesuffix(".sli")
    beside = {file.name.lower(): file for file in path.parent.iterdir()}
    header, data = (
        next((beside[stem + end] for end in ends if stem + end in beside), None)
        for ends in ((".hdr", ".sli.hdr"), (".sli", ".lib", ""))
    )
    if header is None or data is None:
        raise ValueError(f"{path} needs both its .hdr and its .sli file beside each other")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about upper-case keys, which it reads anyway
            fields = envi.read_envi_header(str(header))
        layout = envi.gen_params(fields)
        if layout.nbands != 1:
            raise ValueError("it describes an image")
        # Mapped here, because spectral's own reader passes over the header offset.
        spectra = np.array(
            np.memmap(data, layout.dtype, "r", layout.offset, (layout.nrows, layout.ncols)), float
        )
        spectra[spectra == float(fields.get("data ignore value", "nan"))] = np.nan
        if "bbl" in fields:
            spectra[:, np.array(fields["bbl"], float) == 0] = np.nan
        centres = read_wavelengths(header) if "wavelength" in fields else None
        titled = re.search(r"\*\s*(\d+)", " ".join(fields.get("z plot titles", ())))
        divisor = float(fields.get("reflectance scale factor") or (titled[1] if titled else 0))
        names = tuple(fields.get("spectra names", ()))
        if len(names) not in (0, len(spectra)) or (
            centres is not None and len(centres) != layout.ncols
        ):
            raise ValueError("its lists of names or wavelengths do not fit its size")
    except (envi.EnviException, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not a whole ENVI spectral library: {error}") from None
    return _Stored(spectra, names, centres, divisor if divisor != 1 else None)


def _from_text(path: Path) -> _Stored:
    lines = read_lines(path)
    if lines and (title := _USGS_TITLE.fullmatch(lines[0])):
        return _from_usgs(path, " ".join(title[1].split()), lines[1:])
    above, headings, numbers, percent = read_table(path)
    stated = {k.strip().lower(): v.strip() for k, _, v in (line.partition(":") for line in above)}
    if "y units" in stated:  # ECOSTRESS, whose last line is no heading
        headings = []
    axis = next((at for at, heading in enumerate(headings) if _AXIS.search(heading)), 0)
    if re.search(
        r"wavenumber|cm\^?-1", stated.get("x units", "") + "".join(headings[axis : axis + 1]), re.I
    ):
        raise ValueError(f"{path} is on wavenumbers; give wavelengths in nanometres or micrometres")
    others = [
        at
        for at, text in enumerate(headings)
        if (_COUNTER if at < axis else _NOT_A_SPECTRUM).fullmatch(text)
    ]
    columns = [at for at in range(numbers.shape[1]) if at != axis and at not in others]
    if (
        path.suffix.lower() in (".tab", ".asc")
        and numbers.shape[1] == 3
        and not any(map(_AXIS.search, headings))
    ):
        columns, headings = [1], []  # RELAB's and the USGS's third column is the uncertainty
    numbers = numbers[~(numbers[:, axis] < -1e30)]
    centres: Values | None = numbers[:, axis]
    if np.array_equal(np.diff(numbers[:, axis]), np.ones(len(numbers) - 1)) and numbers[
        0, axis
    ] in (0, 1):
        centres = None  # the bands' numbers
    elif not headings or not _AXIS.search(headings[axis]):
        _check_ordered(path, numbers[:, axis])
    if not columns:
        raise ValueError(f"{path} has wavelengths but no spectrum")
    labels = [headings[at] if headings else "" for at in columns]
    percent = percent or any(map(_PERCENT.search, [stated.get("y units", ""), *labels]))
    names = [
        _PERCENT.sub("", label).strip(" ()") if _PERCENT.search(label) else label
        for label in labels
    ]
    if len(names) == 1 and (not names[0] or names[0].lower().startswith("refl")):
        names = [" ".join(stated.get("name", "").split()) or path.name.partition(".")[0]]
    filled = tuple(
        name or other for name, other in zip(names, default_names(len(names)), strict=True)
    )
    return _Stored(numbers[:, columns].T, filled, centres, 100 if percent else None)


def _check_ordered(path: Path, values: Values) -> None:
    """Sensors of several spectrometers step back here and there, but a spectrum does so all along."""
    steps = np.sign(np.diff(values))
    if np.nanmin(values) < 0.1 or abs(steps.sum()) < 0.9 * len(steps):
        raise ValueError(
            f"the first column of {path} is not wavelengths; head the one that is 'wavelength'"
        )


def _from_usgs(path: Path, name: str, lines: list[str]) -> _Stored:
    """Version 7's text files hold values alone. Their wavelengths are in a file nearby."""
    try:
        values = np.array([float(line) for line in lines if line.strip()])
    except ValueError as error:
        raise ValueError(f"{path} is not a USGS spectrum: {error}") from None
    folders = path.resolve().parents[:2]
    files = (file for folder in folders for file in sorted(folder.glob("*Wavelengths*.txt")))
    fitting = [listed for listed in map(read_wavelengths, files) if len(listed) == len(values)]
    agreed = fitting and all(np.allclose(listed, fitting[0]) for listed in fitting)
    return _Stored(values[None], (name,), fitting[0] if agreed else None)


def _merged(
    folder: Path, divisor: float | None, wavelengths: storage.PathLike | ArrayLike | None
) -> Library:
    """On all the files' wavelengths together, each spectrum interpolated within its own range."""
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix.lower() in _TEXT_SUFFIXES
        and not re.search(
            r"^\.|ancillary|_wavelengths_|_bandpass_|readme", file.name, re.IGNORECASE
        )
    ]
    if not files:
        raise ValueError(f"{folder} holds no spectra in text files")
    parts = [read_library(file, divisor=divisor, wavelengths=wavelengths) for file in files]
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
    return Library(names, np.array(spectra), grid)
