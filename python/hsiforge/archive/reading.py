"""Reads an archive."""

import itertools
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
import zarr
from torch import Tensor

from hsiforge import checks, storage
from hsiforge.archive import layout
from hsiforge.recipe import Recipe
from hsiforge.recipe.stage import Sources
from hsiforge.scene import AXES, Scene

_ALWAYS = ("cube", "mask", "abundances", "endmembers")


def open_archive(path: storage.PathLike) -> "Archive":
    return Archive(path)


def open_group(path: Path, mode: Literal["r", "r+"] = "r") -> zarr.Group:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if not layout.is_archive(path):
        raise ValueError(f"{path} is not an hsiforge archive")
    group = zarr.open_group(path, mode=mode, use_consolidated=False)
    if (version := group.attrs.get("format_version")) != layout.FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version} but this hsiforge reads {layout.FORMAT_VERSION}; "
            "upgrade hsiforge"
        )
    return group


def array_in(group: zarr.Group, name: str) -> Any:
    if not isinstance(array := group.get(name), zarr.Array):
        raise ValueError(f"the archive {group.store} is damaged: it has no {name}")
    return array


class Archive:
    """Stored scenes, by index. A scene that was never finished, or has lost a file, raises."""

    def __init__(self, path: storage.PathLike) -> None:
        self.path = Path(path).expanduser()
        self._group = group = open_group(self.path)
        self._finished = array_in(group, layout.FINISHED)
        arrays = dict(group.arrays()) | {name: array_in(group, name) for name in _ALWAYS}
        self._fields = {
            name: array for name, array in arrays.items() if name in AXES or "." in name
        }
        self.names: tuple[str, ...] = tuple(array_in(group, "material")[:].tolist())
        self.wavelengths = torch.tensor(arrays["wavelength"][:]) if "wavelength" in arrays else None

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe that made the scenes, with what it read from files."""
        settings: Any = self._group.attrs["recipe"]
        return Recipe(settings, Sources(array_in(self._group, layout.SOURCES)[:].tobytes()))

    def __len__(self) -> int:
        return int(self._finished.shape[0])

    def count_finished(self) -> int:
        return int(self._finished[:].sum())

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Scene:
        index = checks.index(index, len(self))
        if not self._finished[index]:
            raise ValueError(
                f"scene {index} of {self.path} was never finished; generate the archive again to finish it"
            )
        fields: dict[str, Any] = {name: self._read(name, index) for name in self._fields}
        drawn = {name: fields.pop(name) for name in self._fields if name not in AXES}
        variability = partial(_pixel_endmembers, self, index)
        scene = Scene(
            **fields,
            wavelengths=self.wavelengths,
            names=self.names,
            drawn=drawn,
            variability=variability,
        )
        return scene if scene.library_rows is None else self.recipe.named(scene)

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r}, scenes={len(self)})"

    def _read(self, name: str, index: int) -> Tensor:
        array = self._fields[name]
        # Zarr would read a lost file as the fill value.
        grid = array.shards or array.chunks
        places = (
            range(-(-side // step)) for side, step in zip(array.shape[1:], grid[1:], strict=True)
        )
        for place in itertools.product([index // grid[0]], *places):
            if not (file := self.path / name / array.metadata.encode_chunk_key(place)).is_file():
                raise ValueError(f"the {name} of scene {index} is damaged: {file} is missing")
        try:
            return torch.from_numpy(np.asarray(array[index]))
        except (ValueError, RuntimeError) as error:
            raise ValueError(
                f"the {name} of scene {index} in {self.path} is damaged: {error}"
            ) from None


def _pixel_endmembers(archive: Archive, index: int) -> Tensor:
    return archive.recipe.scene(index).pixel_endmembers()
