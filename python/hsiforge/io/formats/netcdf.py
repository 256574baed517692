"""The variables of an HDF5 or netCDF file, with their attributes and the names of their axes."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.io.formats.companions import head_of, numbers_in
from hsiforge.io.lazy import whole

_NO_VARIABLE = "This is a netCDF dimension but not"


class Variable:
    """Or a group, which has no shape. Attributes are by lower-case name."""

    def __init__(
        self,
        file: Path,
        path: str,
        array: Any,
        attributes: Mapping[str, Any],
        axes: tuple[str, ...] = (),
    ) -> None:
        self.file, self.path, self._array, self.axes = file, path, array, axes
        self.group, _, self.name = path.rpartition("/")
        self.attributes = {str(key).lower(): value for key, value in attributes.items()}
        self.shape: tuple[int, ...] = getattr(array, "shape", None) or ()
        self.chunks = getattr(array, "chunks", None)
        self.dtype: np.dtype[Any] = getattr(array, "dtype", np.dtype(object))
        if self.dtype.kind == "i" and self.text("_unsigned").lower() == "true":
            self.dtype = np.dtype(self.dtype.str.replace("i", "u"))

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        with naming_damage(self.file):
            return np.asarray(self._array[key]).astype(self.dtype, copy=False)

    def text(self, *keys: str) -> str:
        return next((_text(self.attributes[key]) for key in keys if key in self.attributes), "")

    def numbers(self, *keys: str) -> Values | None:
        for key in keys:
            if key in self.attributes:
                return numbers_in(self.attributes[key], key, self.file)
        return None

    def contents(self) -> str:
        """Of a variable that holds text."""
        return _text(whole(self))


def variables_of(path: Path, stack: ExitStack) -> dict[str, Variable]:
    """By path, without its first slash; the root is ""."""
    with naming_damage(path):
        found = list(_classic(path) if head_of(path, 3) == b"CDF" else _hdf5(path, stack))
    return {each.path: each for each in found}


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each library has its own kinds for a cut or foreign file
        raise ValueError(f"{path} is damaged or is not a {path.suffix} file: {error}") from None


def _hdf5(path: Path, stack: ExitStack) -> Iterator[Variable]:
    import h5py

    file = stack.enter_context(h5py.File(path, "r"))
    items = {"": file}
    file.visititems(items.__setitem__)
    for name, item in items.items():
        attributes = {key: item.attrs[key] for key in item.attrs if not key.endswith("_LIST")}
        if not isinstance(item, h5py.Dataset):
            yield Variable(path, name, None, attributes)
        elif not _text(attributes.get("NAME", "")).startswith(_NO_VARIABLE):
            axes = (axis[0].name if len(axis) else axis.label for axis in item.dims)
            names = tuple(axis.rpartition("/")[2] for axis in axes)
            yield Variable(
                path, name, item, attributes, (name.rpartition("/")[2],) if item.is_scale else names
            )


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    from scipy.io import netcdf_file

    with warnings.catch_warnings(), netcdf_file(path, mmap=True) as file:
        warnings.simplefilter("ignore", RuntimeWarning)  # that views of the map are still alive
        yield file


class _Classic:
    """Mapped anew for each window, so that what was read does not stay in memory."""

    def __init__(self, path: Path, name: str, like: Values) -> None:
        self._path, self._name, self.shape, self.dtype = path, name, like.shape, like.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> Values:
        with _mapped(self._path) as file:
            return np.array(file.variables[self._name].data[key])


def _classic(path: Path) -> Iterator[Variable]:
    with _mapped(path) as file:
        yield Variable(path, "", None, file._attributes)
        for name, each in file.variables.items():
            yield Variable(
                path, name, _Classic(path, name, each.data), each._attributes, each.dimensions
            )


def _text(value: object) -> str:
    parts = np.ravel(np.asarray(value, object))
    return " ".join(p.decode(errors="replace") if isinstance(p, bytes) else str(p) for p in parts)
