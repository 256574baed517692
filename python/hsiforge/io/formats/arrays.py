"""MATLAB and NumPy files, which name their arrays but do not say what they are."""

import math
import re
import struct
import warnings
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.core.scene import QUANTITY
from hsiforge.io.formats.netcdf import Variable, naming_damage
from hsiforge.io.layouts import ENDMEMBERS, WAVELENGTHS, Variables, is_array, material_axis
from hsiforge.io.lazy import Array, Raw, Reversed, check_size, pieces_of, spooled, whole
from hsiforge.io.stated import Spectra, quantity_of_endmembers
from hsiforge.io.units import in_nanometres

_LARGE = 1 << 22  # values; smaller arrays are read at once


def npy(path: Path, stack: ExitStack, variable: str | None) -> Variables:
    file = stack.enter_context(path.open("rb"))
    with naming_damage(path):
        return Variables(path, {path.stem: _npy(file, file, 0, stack)})


def npz(path: Path, stack: ExitStack, variable: str | None) -> Variables:
    file, found = stack.enter_context(path.open("rb")), {}
    with naming_damage(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            file.seek(member.header_offset + 26)  # to the lengths of its name and its extra field
            start = member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
            holder = file if member.compress_type == zipfile.ZIP_STORED else None
            with archive.open(member) as stream:
                array = _npy(stream, holder, start, stack, member.file_size)
            found[member.filename.removesuffix(".npy")] = array
    return Variables(path, found)


def matlab(path: Path, stack: ExitStack, variable: str | None) -> Variables:
    import h5py
    from pymatreader import read_mat

    with naming_damage(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about MATLAB objects, which no scene is stored in
        if h5py.is_hdf5(path):
            large = _large_in_hdf5(path, stack)
            small = read_mat(str(path), ignore_fields=[name.rpartition(".")[2] for name in large])
        else:
            large, others = _large_in_version_5(path, stack)
            small = read_mat(str(path), variable_names=others) if others else {}
    return Variables(path, _flattened(small) | large, by_columns=True)


def _large_in_hdf5(path: Path, stack: ExitStack) -> dict[str, Array]:
    import h5py

    large: dict[str, Array] = {}

    def note(name: str, item: Any) -> None:
        if name.startswith("#"):  # in a cell, which is read whole
            check_size(name, getattr(item, "shape", None) or ())
        elif isinstance(item, h5py.Dataset) and (item.size or 0) > _LARGE:
            large[name.replace("/", ".")] = Reversed(Variable(path, name, item, {}))

    stack.enter_context(h5py.File(path, "r")).visititems(note)
    return large


def _large_in_version_5(path: Path, stack: ExitStack) -> tuple[dict[str, Array], list[str]]:
    """And the names of its other variables. These can be read only whole, and by columns; kept in
    memory, they would double the scene's."""
    from scipy.io import loadmat, whosmat

    large: dict[str, Array] = {}
    listed = whosmat(path)
    for name, shape, kind in listed:
        check_size(name, shape)
        if math.prod(shape) > _LARGE and re.fullmatch(r"single|double|u?int\d+", kind):
            rows = np.ascontiguousarray(loadmat(path, variable_names=[name])[name].squeeze().T)
            large[name] = Reversed(Raw(spooled([rows.data], stack), rows.dtype, rows.shape))
            del rows
    return large, [name for name, _, _ in listed if name not in large]


def spectra_in(file: Variables, variable: str | None) -> Spectra:
    """Bands lie along the axis as long as the wavelengths, or else along the longer one."""
    listed = [np.ravel(each) for each in file.named([*WAVELENGTHS, "grid"]) if is_array(each)]
    centres = in_nanometres(listed[0])[0] if listed else None
    cells = {
        name: each
        for name, each in file.values.items()
        if isinstance(each, list) and each and all(map(is_array, each))
    }
    found = None
    if variable not in cells:
        usual = ("spectra", "datalib", *ENDMEMBERS)
        found = file.choose(
            "spectra", usual, lambda a: len(a.shape) == 2 and material_axis(a) is None, variable
        )
    if found is None and (variable in cells or len(cells) == 1):
        return _bundles(file, cells[variable or next(iter(cells))], centres)
    if found is None or len(found.shape) > 2:
        raise ValueError(f"{file.source} holds no spectra; it has {file.listing()}")
    values = np.atleast_2d(whole(found))
    if any(found is each for each in file.named(["datalib"])):
        # The USGS library of 1995 begins with columns of wavelengths, widths and channels.
        names = file.names(values.shape[1])
        return Spectra(values.T[3:], in_nanometres(values[:, 0])[0], names and names[3:])
    bands = len(listed[0]) if listed else max(values.shape)
    if bands not in values.shape:
        raise ValueError(f"{file.source} has {bands} wavelengths but spectra {list(values.shape)}")
    values = values if values.shape[1] == bands else values.T
    labels = {
        name.rpartition(".")[2]: tuple(
            str(label).strip().removesuffix(".0") for label in np.ravel(each)
        )
        for name, each in file.values.items()
        if (isinstance(each, np.ndarray) and each.shape == (len(values),))
        or (
            isinstance(each, list)
            and len(each) == len(values)
            and all(isinstance(t, str) for t in each)
        )
    }
    stated = next((str(each) for each in file.named([QUANTITY])), None)
    quantity = stated and quantity_of_endmembers(
        stated, bool(file.named(["albedos", "truth_albedos"]))
    )
    return Spectra(values, centres, file.names(len(values)), labels, quantity=quantity)


def _bundles(file: Variables, cell: list[Values], centres: Values | None) -> Spectra:
    """A cell with an array of spectra for each class."""
    shared = set.intersection(*(set(each.shape) for each in cell))
    bands = max(shared, default=0) if centres is None else len(centres)
    if bands not in shared or any(each.ndim > 2 for each in cell):
        raise ValueError(f"the bundles in {file.source} do not have the same bands")
    parts = [np.atleast_2d(each if each.shape[-1] == bands else each.T) for each in cell]
    names = file.names(len(parts)) or [str(number + 1) for number in range(len(parts))]
    classes = tuple(name for name, part in zip(names, parts, strict=True) for _ in part)
    return Spectra(np.concatenate(parts), centres, labels={"class": classes})


def _npy(
    stream: IO[bytes],
    holder: IO[bytes] | None,
    start: int,
    stack: ExitStack,
    size: int | None = None,
) -> Array:
    """`holder` has the stream's bytes from `start` on, unless they are compressed."""
    formats = np.lib.format
    first = formats.read_magic(stream) == (1, 0)
    shape, by_columns, dtype = (
        formats.read_array_header_1_0 if first else formats.read_array_header_2_0
    )(stream)
    needed, offset = math.prod(shape) * dtype.itemsize, stream.tell()
    if offset + needed > (stream.seek(0, 2) if size is None else size):
        raise ValueError(f"it is cut short of the {needed} bytes of {list(shape)} {dtype}")
    if math.prod(shape) <= _LARGE or dtype.kind not in "biuf":
        stream.seek(0)
        return formats.read_array(stream, allow_pickle=False)
    file = holder or spooled(pieces_of(stream, needed), stack)
    raw = Raw(file, dtype, shape[::-1] if by_columns else shape, start + offset if holder else 0)
    return Reversed(raw) if by_columns else raw


def _flattened(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A struct's fields as variables named STRUCT.FIELD."""
    found: dict[str, Any] = {}
    for name, value in fields.items():
        if isinstance(value, dict):
            found |= _flattened(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            found[prefix + name] = value
    return found
