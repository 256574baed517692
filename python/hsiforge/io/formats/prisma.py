"""PRISMA's level 2: two cubes [line, band, sample], joined in the order of their wavelengths."""

import re
from collections.abc import Mapping

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats.maps import crs_of
from hsiforge.io.formats.netcdf import Variable
from hsiforge.io.lazy import Image
from hsiforge.io.stated import Cube, Placement

_VNIR = re.compile(r"HDFEOS/SWATHS/PRS_L2([BCD])_HCO/Data Fields/VNIR_Cube")
_DETECTORS = ("vnir", "swir")
_FULL_SCALE = 65535


def claims(every: Mapping[str, Variable]) -> bool:
    return any(map(_VNIR.fullmatch, every))


def cube(every: Mapping[str, Variable]) -> Cube:
    root, path = every[""], next(filter(_VNIR.fullmatch, every))
    parts = [every.get(path.replace("VNIR", name.upper()), root) for name in _DETECTORS]
    if any(len(part.shape) != 3 or part.shape[::2] != parts[0].shape[::2] for part in parts):
        raise ValueError(f"{root.file} lacks a VNIR and a SWIR cube of one size")
    images = [Image.of(part, 0, 2) for part in parts]

    def each_band(key: str) -> Values:
        listed = [root.numbers(key.format(name)) for name in _DETECTORS]
        pairs = list(zip(listed, (image.shape[2] for image in images), strict=True))
        if any(each is None or len(each) not in (1, bands) for each, bands in pairs):
            raise ValueError(f"{root.file} lacks the attributes {key.format('*')} for its bands")
        return np.concatenate([np.broadcast_to(np.asarray(each), bands) for each, bands in pairs])

    centres = each_band("list_cw_{}")
    used = np.argsort(centres, kind="stable")[np.count_nonzero(centres <= 0) :]
    least, most = (each_band(f"l2scale{{}}{end}")[used] for end in ("min", "max"))

    def read(rows: slice, columns: slice) -> Values:
        counts = [image.read(rows, columns) for image in images]
        joined = np.concatenate(counts, -1)[..., used].astype(np.float32)
        # Dark ground is clipped to 0 in some bands; no data is 0 in all of a detector's.
        joined[~np.all([each.any(-1) for each in counts], 0)] = np.nan
        return joined

    return Cube(
        (root.file,),
        Image((*images[0].shape[:2], len(used)), np.dtype(np.float32), read, images[0].grain),
        centres[used],
        each_band("list_fwhm_{}")[used] if "list_fwhm_vnir" in root.attributes else None,
        valid=(0, _FULL_SCALE),
        gain=(most - least) / _FULL_SCALE,
        offset=least,
        quantity="radiance" if "L2B" in path else "reflectance",
        placement=lambda: _placement(root, *images[0].shape[:2]) if "L2D" in path else {},
    )


def _placement(root: Variable, height: int, width: int) -> Placement:
    from rasterio import Affine

    keys = (
        f"product_{end}corner_{axis}" for end in ("ul", "lr") for axis in ("easting", "northing")
    )
    corners = [float(each[0]) for key in keys if (each := root.numbers(key)) is not None]
    if len(corners) < 4 or min(height, width) < 2 or not (code := root.text("epsg_code")):
        return {}
    left, top, right, bottom = corners  # the centres of those pixels
    across, down = (right - left) / (width - 1), (bottom - top) / (height - 1)
    transform = Affine(across, 0, left - across / 2, 0, down, top - down / 2)
    return {"crs": crs_of(f"EPSG:{code}"), "transform": transform}
