"""The table of formats. A reader gives what its file states, and guesses nothing of the values."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hsiforge.core import storage
from hsiforge.io.formats import arrays, enmap, envi, field, pds3, products, rasters, tables
from hsiforge.io.formats.companions import head_of
from hsiforge.io.formats.envi_header import data_of
from hsiforge.io.layouts import Variables
from hsiforge.io.stated import Cube, Spectra


class Format(NamedTuple):
    """Each reader takes the file, what will close it, and the name of the variable that is wanted."""

    name: str
    suffixes: tuple[str, ...] = ()
    starts: tuple[bytes, ...] = ()
    claims: Callable[[Path, bytes], object] | None = None  # given the file's first bytes
    cube: Callable[[Path, ExitStack, str | None], Cube | Variables] | None = None
    spectra: Callable[[Path, ExitStack, str | None], Spectra | Variables] | None = None
    maps: str = ".img"  # the suffix of maps that are made from its cube


TEXT = Format("text table", (".csv", ".tsv", ".txt", ".tab", ".asc"), spectra=tables.spectra)
IN_MEMORY = Format("scene", maps=".npy")
# The first that has the file's suffix or start, or that claims it, reads it.
FORMATS = (
    Format("MATLAB", (".mat",), cube=arrays.matlab, spectra=arrays.matlab, maps=".npy"),
    Format("NumPy", (".npy",), cube=arrays.npy, spectra=arrays.npy, maps=".npy"),
    Format("NumPy", (".npz",), cube=arrays.npz, spectra=arrays.npz, maps=".npy"),
    Format(
        "HDF5 or netCDF",
        (".nc", ".nc4", ".h5", ".he5", ".hdf5"),
        (b"\x89HDF\r\n",),
        cube=products.cube,
    ),
    Format("GeoTIFF", (".tif", ".tiff"), cube=rasters.geotiff, maps=".tif"),
    Format("ASD", (".asd",), claims=field.is_asd, spectra=field.asd),
    Format("SVC", (".sig",), (b"/*** Spectra Vista",), spectra=field.svc),
    Format("Spectral Evolution", (".sed",), spectra=field.spectral_evolution),
    TEXT,
    Format("ISIS", (".cub",), claims=lambda _, head: b"IsisCube" in head, cube=rasters.isis),
    Format("PDS3", claims=pds3.label_of, cube=pds3.cube),
    Format("ENVI", (".sli",), claims=envi.claims, cube=envi.cube, spectra=envi.spectra),
    Format("PDS4", claims=rasters.pds4_label, cube=rasters.pds4),
    Format("ESRI", claims=rasters.is_esri, cube=rasters.esri),
    Format(
        "GeoTIFF",
        starts=(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
        cube=rasters.geotiff,
        maps=".tif",
    ),
)


def identify(path: storage.PathLike) -> tuple[Format | None, Path]:
    """A file's format, and the file that its reader takes: for a header, the data."""
    file = storage.existing_file(path)
    if (suffix := file.suffix.lower()) == ".hdr":
        file = data_of(file)
    elif suffix == ".xml":
        file = enmap.image_of(file) or file
    head, suffix = head_of(file), file.suffix.lower()
    for each in FORMATS:
        if (
            suffix in each.suffixes
            or head.startswith(each.starts)
            or (each.claims and each.claims(file, head))
        ):
            return each, file
    return None, file


def holds_only_spectra(file: Path) -> bool:
    """Whether it is a table or a field spectrometer's, as the files of a folder of spectra are."""
    suffix = file.suffix.lower()
    listed = any(suffix in each.suffixes for each in FORMATS if each.cube is None)
    return file.is_file() and (listed or field.is_asd(file, head_of(file, 3)))


def is_library(path: storage.PathLike, names_spectra: bool = False) -> bool:
    """Whether a file or folder holds spectra rather than a scene or an archive."""
    if (folder := Path(path).expanduser()).is_dir():
        return not (folder / "zarr.json").exists() and any(
            map(holds_only_spectra, folder.iterdir())
        )
    found, file = identify(path) if folder.is_file() else (None, folder)
    if found is None or found.spectra is None or found.cube is None or names_spectra:
        return found is not None and found.spectra is not None
    if found.cube is envi.cube:
        return envi.is_library(file)
    with ExitStack() as stack:
        held = found.cube(file, stack, None)
        return isinstance(held, Variables) and not held.has_image


def open_cube(
    path: storage.PathLike, stack: ExitStack, variable: str | None = None
) -> tuple[Format, Cube | Variables]:
    found, file = identify(path)
    if found is None or found.cube is None:
        known = ", ".join(dict.fromkeys(each.name for each in FORMATS if each.cube))
        seen = (
            "has no header or label beside it" if found is None else f"holds spectra ({found.name})"
        )
        if found is None and file.suffix.lower() in (".zip", ".gz", ".tar"):
            seen = "must be unpacked first"
        raise ValueError(f"{file} {seen}, and is not an image in a known format: {known}")
    held = found.cube(file, stack, variable)
    if isinstance(held, Cube) and (held.image.dtype.kind != "f" or held.divisor not in (None, 1)):
        held = replace(
            held, is_exact=False, stamp=None
        )  # another program has since made counts of it
    return found, held


def read_spectra(path: storage.PathLike, variable: str | None = None) -> Spectra:
    """A file of no known format is taken for text."""
    found, file = identify(path)
    found = found or TEXT
    if found.spectra is None:
        raise ValueError(f"{file} is an image ({found.name}), not a spectral library")
    with ExitStack() as stack:
        stored = found.spectra(file, stack, variable)
        return stored if isinstance(stored, Spectra) else arrays.spectra_in(stored, variable)
