"""Images through GDAL, with what their tags state."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats.envi_header import Header
from hsiforge.io.lazy import Image
from hsiforge.io.stated import Cube, Placement, quantity_in

_BAND_KEYS = {
    "wavelength": (
        "wavelength",
        "central wavelength um",
        "central wavelength",
        "center wavelength",
    ),
    "fwhm": ("fwhm", "fwhm um"),
    "bbl": ("bbl", "good wavelengths"),
}


@contextmanager
def settings() -> Iterator[None]:
    """Most cubes have no map, and rasterio warns of each. GDAL's cache would grow to a twentieth of
    the machine's memory."""
    import rasterio

    with warnings.catch_warnings(), rasterio.Env(GDAL_CACHEMAX=64 << 20):
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        yield


def cube(path: Path, stack: ExitStack, driver: str) -> Cube:
    """Through that driver alone, since others such as VRT can open any file."""
    from rasterio.enums import ColorInterp, MaskFlags

    with _naming_damage(path):
        dataset = stack.enter_context(_opened(path, driver))
        if not dataset.count or "complex" in dataset.dtypes[0]:
            raise ValueError(f"{path} holds no image of real numbers")
        header, units = _tags(dataset, path), dataset.units[0] or dataset.tags().get("units")
        is_masked = MaskFlags.per_dataset in dataset.mask_flag_enums[0]
        is_data = np.array([each != ColorInterp.alpha for each in dataset.colorinterp])

    def window_of(read: Any, rows: slice, columns: slice, **options: Any) -> Any:
        with _naming_damage(path):
            return read(window=((rows.start, rows.stop), (columns.start, columns.stop)), **options)

    def values(rows: slice, columns: slice) -> Values:
        sides = rows.stop - rows.start, columns.stop - columns.start
        part = np.empty((*sides, dataset.count), dataset.dtypes[0])
        window_of(dataset.read, rows, columns, out=np.moveaxis(part, -1, 0))
        return part[:: rows.step, :: columns.step]

    def has_data(rows: slice, columns: slice) -> Values:
        return (
            window_of(dataset.read_masks, rows, columns, indexes=1)[:: rows.step, :: columns.step]
            != 0
        )

    shape = dataset.height, dataset.width, dataset.count
    image = Image(shape, np.dtype(dataset.dtypes[0]), values, dataset.block_shapes[0])
    return Cube(
        (path, *map(Path, dataset.files)),
        image,
        good=None if is_data.all() else is_data,
        fill=tuple(np.unique([each for each in dataset.nodatavals if each is not None]).tolist()),
        has_data=has_data if is_masked else None,
        gain=np.array(dataset.scales),
        offset=np.array(dataset.offsets),
        quantity=quantity_in(units),
        placement=lambda: _placement(dataset),
    ).stating(
        **header.facts(dataset.count)
        | {"names": tuple(dataset.descriptions) if all(dataset.descriptions) else None}
    )


def placement_of(path: Path, driver: str) -> Placement:
    """Of a file whose values are read otherwise; none if GDAL cannot open it."""
    with suppress(ValueError), _naming_damage(path), _opened(path, driver) as dataset:
        return _placement(dataset)
    return {}


def envi_placement(entries: Mapping[str, str]) -> Placement:
    """From those keys of an ENVI header, which GDAL is shown without the rest."""
    lines = [f"{key} = {{{text}}}\n" for key, text in entries.items() if text]
    if not lines:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        (image := Path(folder, "map.img")).write_bytes(bytes(4))
        sizes = "ENVI\nsamples = 2\nlines = 2\nbands = 1\ndata type = 1\n"
        image.with_suffix(".hdr").write_text(sizes + "".join(lines), "utf-8")
        return placement_of(image, "ENVI")


def _opened(path: Path, driver: str) -> Any:
    import rasterio

    return rasterio.DatasetReader(path.resolve(), driver=[driver])


def _placement(dataset: Any) -> Placement:
    with settings():
        placed = dataset.crs or not dataset.transform.is_identity
        return {"crs": dataset.crs, "transform": dataset.transform} if placed else {}


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import CRSError, RasterioIOError

    try:
        with settings():
            yield
    except (RasterioIOError, CPLE_BaseError, CRSError, UnicodeError) as error:
        raise ValueError(f"{path} is damaged: {error.__cause__ or error}") from None


def _tags(dataset: Any, path: Path) -> Header:
    """Those of the image and of its bands, in any of their usual places, as one ENVI header."""
    spaces = "IMAGERY", None, "ENVI"  # the later outrank the earlier
    bands = [
        Header({k: v for ns in spaces for k, v in dataset.tags(band, ns=ns).items()}, path)
        for band in dataset.indexes
    ]
    entries = {
        "band names": ",".join((name or "").replace(",", " ") for name in dataset.descriptions)
    }
    entries["wavelength units"] = bands[0].text("wavelength units")
    for name, keys in _BAND_KEYS.items():
        for key in keys:
            if all(listed := [band.text(key) for band in bands]):
                # Widths in micrometres do not go with centres in nanometres.
                if not (key == "fwhm um" and bands[0].text("wavelength")):
                    entries[name] = ",".join(listed)
                break
    whole = {key: text for ns in spaces for key, text in dataset.tags(ns=ns).items()}
    # A subset of bands keeps their own tags, but also the lists of all.
    return Header(whole | {key: text for key, text in entries.items() if text.strip(",")}, path)
