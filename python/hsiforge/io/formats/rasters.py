"""GeoTIFF, ESRI, ISIS and PDS4 images: GDAL's pixels, and what it leaves in their labels."""

from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats import enmap, envi, gdal
from hsiforge.io.formats.companions import head_of, numbers_in, sibling, xml_of
from hsiforge.io.formats.envi_header import header_of
from hsiforge.io.formats.odl import Label
from hsiforge.io.stated import Cube, quantity_in
from hsiforge.io.units import in_nanometres

# Beyond these lie ISIS's codes for null and for saturation; those of floats are huge.
_ISIS_VALID = {"uint8": (1, 254), "int16": (-32752, 32767), "uint16": (3, 65522)}


def geotiff(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    return enmap.described(envi.described(gdal.cube(path, stack, "GTiff")))


def is_esri(path: Path, head: bytes) -> bool:
    return (header := header_of(path)) is not None and b"nrows" in head_of(header).lower()


def esri(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    return _whole(gdal.cube(path, stack, "EHdr"), path)


def isis(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    found, label = gdal.cube(path, stack, "ISIS3"), Label.read(path)
    found = _whole(found, sibling(path, label.inner("core").text("^core")) or path)
    bands = label.inner("bandbin")
    unit = bands.unit("center") or bands.text("unit")
    centres, widths = in_nanometres(bands.numbers("center"), unit, bands.numbers("width"))
    if (
        centres is not None and len(centres) != found.image.shape[2]
    ):  # a mosaic's backplanes have none
        centres = widths = None
    return found.stating(
        wavelengths=centres,
        widths=widths,
        # Maps of several parameters repeat each wavelength.
        is_spectral=centres is None or 2 * len(np.unique(centres)) > len(centres),
        valid=_ISIS_VALID.get(found.image.dtype.name),
        quantity=quantity_in(label.inner("radiometry").text("units")),
    )


def pds4_label(path: Path, head: bytes) -> Path | None:
    label = path if b"<" in head[:8] else sibling(path, f"{path.stem}.xml", f"{path.stem}.lblx")
    return label if label and b"pds.nasa.gov/pds4" in head_of(label, 4096) else None


def pds4(path: Path, stack: ExitStack, variable: str | None) -> Cube:
    label = pds4_label(path, head_of(path)) or path
    root, found = xml_of(label), gdal.cube(label, stack, "PDS4")

    def listed(tag: str) -> tuple[Values | None, str]:
        elements: list[Element] = root.findall(f".//{{*}}{tag}")
        if len(elements) != found.image.shape[2]:
            return None, ""
        return numbers_in([each.text for each in elements], tag, label), elements[0].get("unit", "")

    (centres, unit), (widths, _) = listed("center_wavelength"), listed("band_width")
    if widths is None:
        widths = listed("bin_width_wavelength")[0]
    centres, widths = in_nanometres(centres, unit, widths)
    constants = root.find(".//{*}Special_Constants")
    codes = {
        each.tag.rpartition("}")[2]: float(numbers_in(each.text, "special constants", label)[0])
        for each in ([] if constants is None else constants)
        if not set("#xX") & set(each.text or "#")  # bit patterns are NaN or huge
    }
    valid = codes.pop("valid_minimum", -np.inf), codes.pop("valid_maximum", np.inf)
    found = found.stating(
        wavelengths=centres,
        widths=widths,
        fill=tuple(codes.values()),
        valid=valid if np.isfinite(valid).any() else None,
        quantity=quantity_in(root.findtext(".//{*}Element_Array/{*}unit")),
    )
    name = root.findtext(".//{*}File_Area_Observational/{*}File/{*}file_name") or ""
    data = sibling(label, name.strip())
    return (
        _whole(found, found.files[-1])
        if data is None
        else envi.described(_whole(found, data), header_of(data))
    )


def _whole(found: Cube, data: Path) -> Cube:
    """GDAL may read what a cut file lacks as zeros."""
    needed = found.image.dtype.itemsize * int(np.prod(found.image.shape, dtype=object))
    if (size := data.stat().st_size) < needed and head_of(data, 2) not in (b"II", b"MM"):
        raise ValueError(f"{data} is cut short: it has {size} bytes, its header says {needed}")
    return found
