"""The files of field spectrometers: ASD, Spectra Vista (SVC) and Spectral Evolution."""

import re
import struct
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats.cells import Cells
from hsiforge.io.formats.companions import head_of, text_of
from hsiforge.io.stated import Spectra
from hsiforge.io.units import in_nanometres

_ASD_START = re.compile(rb"ASD|asd|as[2-9]")
_ASD_TYPES = {0: "<f4", 1: "<i4", 2: "<f8"}
_ASD_VALUES = 484  # where they begin
_REFLECTANCE, _RADIANCE = 1, 2


def is_asd(path: Path, head: bytes) -> bool:
    """Older instruments number their files .000, .001 and so on."""
    return path.suffix[1:].isdigit() and bool(_ASD_START.match(head))


def asd(path: Path, stack: ExitStack, variable: str | None) -> Spectra:
    """The target over the white reference, which is how even reflectance is stored."""
    data = head_of(path, 1 << 21)
    if not _ASD_START.match(data) or len(data) < _ASD_VALUES or data[199] not in _ASD_TYPES:
        raise ValueError(f"{path} is not an ASD spectrum, or is cut short")
    kind, dtype = data[186], np.dtype(_ASD_TYPES[data[199]])
    (first, step), (count,) = (
        struct.unpack_from("<ff", data, 191),
        struct.unpack_from("<H", data, 204),
    )
    if not (count and 0 < first < 1e6 and 0 < step < 1e6):
        raise ValueError(
            f"{path} is damaged: it has {count} channels from {first:g} nm in steps of {step:g}"
        )

    def values_at(start: int) -> Values:
        if len(data) < start + count * dtype.itemsize:
            raise ValueError(f"{path} is cut short of its {count} channels")
        with np.errstate(invalid="ignore"):
            return np.frombuffer(data, dtype, count, start).astype(np.float64)

    target, end = values_at(_ASD_VALUES), _ASD_VALUES + count * dtype.itemsize
    centres = first + step * np.arange(count)
    if data[
        2:3
    ].isdigit():  # these versions go on with a flag, two times, a remark and the reference
        reference = values_at(end + 20 + int.from_bytes(data[end + 18 : end + 20], "little"))
        if reference.any() and (kind == _REFLECTANCE or any(data[end : end + 2])):
            return _one(path, centres, _ratio(target, reference), 1)
    elif kind == _REFLECTANCE:
        return _one(path, centres, target, 1)
    raise ValueError(f"{path} has no white reference, so it gives no reflectance")


def svc(path: Path, stack: ExitStack, variable: str | None) -> Spectra:
    _, numbers = _after_data(path)
    if numbers.shape[1] != 4:
        raise ValueError(f"{path} must have 4 columns: wavelength, reference, target and percent")
    return _one(path, numbers[:, 0], numbers[:, 3], 100)


def spectral_evolution(path: Path, stack: ExitStack, variable: str | None) -> Spectra:
    headings, numbers = _after_data(path)

    def column(pattern: str) -> int | None:
        matching = (
            at for at, text in enumerate(headings) if re.search(pattern, text, re.IGNORECASE)
        )
        return next(matching, None)

    ratio, target, reference = map(column, (r"reflect|tgt\./ref", r"\(target\)", r"\(ref\.?\)"))
    centres = numbers[:, column("wvl") or 0]
    if ratio is not None:
        return _one(path, centres, numbers[:, ratio], 100 if "%" in headings[ratio] else 1)
    if target is None or reference is None:
        raise ValueError(f"{path} has no column of reflectance, nor of a target and its reference")
    return _one(path, centres, _ratio(numbers[:, target], numbers[:, reference]), 1)


def _after_data(path: Path) -> tuple[list[str], Values]:
    """The headings, if any, and the numbers below the line that announces them."""
    text = text_of(path)
    if not (start := re.search(r"^[ \t]*data[ \t]*[:=]", text, re.IGNORECASE | re.MULTILINE)):
        raise ValueError(f"{path} has no line 'data' before its numbers")
    cells = Cells(path, "\n" * text.count("\n", 0, start.end()) + text[start.end() :])
    block = cells.block()
    above = cells.row(block.first - 1) if block.first else []
    return [above[at] if at < len(above) else "" for at in block.columns], cells.numbers(block)


def _ratio(target: Values, reference: Values) -> Values:
    with np.errstate(all="ignore"):
        return np.where(reference != 0, target / reference, np.nan)


def _one(path: Path, centres: Values, values: Values, divisor: float) -> Spectra:
    return Spectra(
        values[None],
        in_nanometres(centres)[0],
        (path.stem,),
        divisor=divisor,
        quantity="reflectance",
    )
