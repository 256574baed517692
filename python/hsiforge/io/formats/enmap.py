"""EnMAP's products, whose images leave their bands and scale to an XML file."""

import re
from pathlib import Path

from hsiforge.io.formats.companions import numbers_in, sibling, siblings, xml_of
from hsiforge.io.stated import Cube
from hsiforge.io.units import in_nanometres

_IMAGE = re.compile(r"(.*)-SPECTRAL_IMAGE(_COG)?\.(tiff?|bsq|bil|bip)", re.IGNORECASE)
_KEYS = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")


def image_of(metadata: Path) -> Path | None:
    for name in siblings(metadata):
        match = _IMAGE.fullmatch(name)
        if match and f"{match[1]}-metadata.xml".lower() == metadata.name.lower():
            return metadata.with_name(name)
    return None


def described(found: Cube) -> Cube:
    path = found.files[0]
    match = _IMAGE.fullmatch(path.name)
    if not match or (file := sibling(path, f"{match[1]}-METADATA.XML")) is None:
        return found
    root = xml_of(file)
    if not (bands := root.findall("specific/bandCharacterisation/bandID")):
        return found
    centres, widths, gain, offset = (
        numbers_in([band.findtext(key, "") for band in bands], key, file) for key in _KEYS
    )
    background = numbers_in(root.findtext(".//backgroundValue") or 0, "backgroundValue", file)
    is_radiance = (root.findtext(".//level") or "").startswith("L1")
    found = found.stating(
        file,
        wavelengths=in_nanometres(centres)[0],
        widths=widths,
        fill=tuple(background[background != 0]),  # 0 is also a value, unless all bands have it
        quantity="radiance" if is_radiance else "reflectance",
    )
    return found.stating(gain=gain, offset=offset) if found.image.dtype.kind != "f" else found
