"""ENVI's headers. GDAL drops one from its first long line on, and spectral refuses stray bytes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.core.scene import QUANTITIES, QUANTITY
from hsiforge.io.formats.companions import head_of, numbers_in, sibling, siblings, text_of
from hsiforge.io.stated import STAMP, quantity_in
from hsiforge.io.units import in_nanometres

_ENTRY = re.compile(r"^([^=\n;]+)=[ \t]*(?:\s*\{([^}]*)(\}?)|(.*))", re.MULTILINE)
_NAMED_BAND = re.compile(
    r"(?<![\d.])(\d+\.?\d*) ?(nanometers|micrometers|nm|[uµ]m)\)?\s*$", re.IGNORECASE
)
_RAW = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".sli", ".lib")
_TIFF = (".tif", ".tiff")
_NEVER_DATA = re.compile(
    r"\.(hdr|xml|json|csv|txt|png|jpe?g|pdf|sta|stx|lbl|ovr|enp|prj|clr|mat|np[yz]|zip|log|bak)"
)


class Header:
    """Its values by key, in lower case and with spaces for underscores."""

    def __init__(self, entries: Mapping[str, str], source: object) -> None:
        self._entries = {_key(key): value.strip() for key, value in entries.items()}
        self.source = source

    @classmethod
    def read(cls, path: Path) -> "Header":
        if not is_envi(path):
            raise ValueError(f"{path} is not an ENVI header: it does not begin with ENVI")
        entries = {}
        for match in _ENTRY.finditer(text_of(path)):
            key, listed, closing, plain = match.groups()
            if closing == "":
                raise ValueError(f"{path} is cut short: {key.strip()!r} has no closing brace")
            entries[key] = plain if listed is None else listed
        return cls(entries, path)

    def text(self, key: str) -> str:
        return self._entries.get(_key(key), "").removeprefix("{").removesuffix("}")

    def texts(self, key: str) -> tuple[str, ...] | None:
        listed = self.text(key).strip().removesuffix(",")
        return tuple(" ".join(each.split()) for each in listed.split(",")) if listed else None

    def numbers(self, *keys: str) -> Values | None:
        """Under the first of those keys that it has."""
        for key in keys:
            if cells := re.sub(r"(?m)^\s*;.*", "", self.text(key)).replace(",", " ").split():
                return numbers_in(cells, key, self.source)
        return None

    def number(self, key: str) -> float | None:
        listed = self.numbers(key)
        if listed is not None and len(np.unique(listed)) > 1:
            raise ValueError(f"the {key} of {self.source} must be one number")
        return None if listed is None else float(listed[0])

    def integer(self, key: str, least: int, default: int | None = None) -> int:
        value = default if (found := self.number(key)) is None else found
        if value is None or not least <= value < 2**62 or value % 1:
            raise ValueError(f"{self.source} must give {key!r} as a whole number from {least}")
        return int(value)

    def facts(self, bands: int) -> dict[str, Any]:
        """What it states of a cube's values and bands, by the names that a Cube has."""
        names = self.texts("band names")
        names = names if names and len(names) == bands else None
        centres, unit = self.numbers("wavelength", "wavelengths"), self.text("wavelength units")
        named = [_NAMED_BAND.search(name) for name in names or ()]
        if centres is None and named and all(named):  # as GDAL's translations keep them
            centres = np.array([float(match[1]) for match in named if match])
            unit = named[0][2] if named[0] else ""
        widths = self.numbers("fwhm")
        centres, widths = in_nanometres(centres, unit, widths)
        flags, fill = self.numbers("bbl", "good wavelengths"), self.number("data ignore value")
        to_reflectance = self.numbers("data reflectance gain values") is not None
        kind = "data reflectance" if to_reflectance else "data"
        own = self.text(QUANTITY) if self.text(QUANTITY) in QUANTITIES else None
        return {
            "wavelengths": centres,
            "widths": widths,
            "good": None if flags is None else flags != 0,
            "names": names,
            "classes": self.texts("class names"),
            "fill": () if fill is None else (fill,),
            "gain": _each_band(self.numbers(f"{kind} gain values")),
            "offset": _each_band(self.numbers(f"{kind} offset values")),
            "divisor": self.number("reflectance scale factor") or None,
            "quantity": own
            or ("reflectance" if to_reflectance else quantity_in(self.text("data units"))),
            "is_exact": bool(own or self.text(STAMP)) or None,
            "stamp": self.text(STAMP) or None,
        }


def is_envi(header: Path) -> bool:
    return head_of(header, 64).lstrip(b"\xef\xbb\xbf \t\r\n")[:4].upper() == b"ENVI"


def header_of(data: Path) -> Path | None:
    return sibling(data, f"{data.name}.hdr", f"{data.stem}.hdr")


def data_of(header: Path) -> Path:
    """The one file that an ENVI or ESRI header describes."""
    stem = header.stem.lower()
    endings = {
        header.with_name(name): name.lower().removeprefix(stem)
        for name in siblings(header)
        if name.lower() == stem or name.lower().rpartition(".")[0] == stem
    }
    endings = {file: end for file, end in endings.items() if file.is_file()}
    kind = Header.read(header).text("file type").lower() if is_envi(header) else ""
    likeliest = _TIFF if "tif" in kind else (".sli", ".lib") if "library" in kind else _RAW
    found = (
        [file for file, end in endings.items() if end in likeliest]
        or [file for file, end in endings.items() if end in _RAW]
        or [file for file, end in endings.items() if not _NEVER_DATA.fullmatch(end)]
    )
    if len(found) != 1:
        raise ValueError(f"{header} has {len(found)} image files beside it; give the image itself")
    return found[0]


def _each_band(listed: Values | None) -> Values | None:
    return listed.reshape(()) if listed is not None and len(listed) == 1 else listed


def _key(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())
