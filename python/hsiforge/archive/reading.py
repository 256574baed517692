"""Reads an archive, and checks it."""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
import zarr
from torch import Tensor

from hsiforge.archive import layout
from hsiforge.archive.chunks import DamageError, StoredArray
from hsiforge.archive.place import Place
from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import AXES, IMAGE, Scene
from hsiforge.recipe import Recipe
from hsiforge.recipe.pipeline import ROW_MULTIPLE
from hsiforge.recipe.stage import Sources

MAX_COUNT = 10**9
_ALWAYS = ("cube", "mask", "abundances", "endmembers")
_RANGE_NAME = re.compile(r"\w+(\.\w+)+", re.ASCII)
_CHECKED_TOGETHER = 16  # batches


class Fault(NamedTuple):
    scenes: range
    problem: str

    def __str__(self) -> str:
        first, last = self.scenes[0], self.scenes[-1]
        return (
            f"scene {first}: {self.problem}"
            if first == last
            else f"scenes {first} to {last}: {self.problem}"
        )


def open_archive(path: storage.PathLike) -> "Archive":
    """The archive in a folder, or at an fsspec URL."""
    return Archive(path)


def checked_root(place: Place) -> dict[str, Any]:
    if (root := layout.root_metadata(place)) is None:
        if not (place.path.exists() if place.path else place.names()):
            raise FileNotFoundError(f"{place.name} does not exist")
        raise ValueError(f"{place.name} is not an hsiforge archive")
    if (version := root["attributes"].get("format_version")) != layout.FORMAT_VERSION:
        raise ValueError(
            f"{place.name} has format version {version} but this hsiforge reads {layout.FORMAT_VERSION}; "
            "upgrade hsiforge"
        )
    return root


class Archive:
    """Stored scenes, by index. One that was never finished, or is damaged, raises."""

    def __init__(self, path: storage.PathLike) -> None:
        self.place = Place(path)
        self.path = self.place.path or self.place.name
        root = checked_root(self.place)
        self.attributes: dict[str, Any] = root["attributes"]
        self._group = zarr.open_group(self.place.location, mode="r", use_consolidated=False)
        # The root's list shows an array that has been lost whole.
        listed = (root.get("consolidated_metadata") or {}).get("metadata") or self.place.names()
        stored = [
            name for name in listed if name in layout.STORED_AXES or _RANGE_NAME.fullmatch(name)
        ]
        self.arrays = {
            name: self._stored(name) for name in (*_ALWAYS, *stored) if name != layout.METADATA
        }
        self.flags = self._stored(layout.FINISHED)
        self._check_shapes()
        self.names: tuple[str, ...] = tuple(
            self._constant("material", checks.MAX_MATERIALS).tolist()
        )
        bands = self.arrays["cube"].shape[-1]
        self.wavelengths = (
            torch.tensor(self._constant("wavelength", bands)) if "wavelength" in listed else None
        )

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe that made the scenes, with what it read from files."""
        settings, sources = (
            self.attributes.get("recipe"),
            self._constant(layout.SOURCES, checks.MAX_VALUES).tobytes(),
        )
        if layout.identity_of(self.version, settings, sources) != self.attributes.get("identity"):
            raise ValueError(
                f"the recipe of {self.place.name} is damaged: it does not match its hash"
            )
        return Recipe(self.attributes["recipe"], Sources(sources))

    @property
    def version(self) -> str:
        """Of the hsiforge that began it."""
        return str(self.attributes.get("hsiforge_version"))

    @property
    def options(self) -> layout.Options:
        cube = self.arrays["cube"]
        return layout.Options(
            cube.dtype.name, bool(cube.compression), layout.PIXEL_ENDMEMBERS in self.arrays
        )

    @property
    def has_checksums(self) -> bool:
        return all(array.checked for array in self.arrays.values())

    def __len__(self) -> int:
        return self.flags.shape[0]

    def finished(self) -> Values:
        """Whether each scene is. One whose flag cannot be read is not."""
        flags, step = np.zeros(len(self), bool), self.flags.scenes
        for name in self.place.names(layout.FINISHED) + self.place.names(f"{layout.FINISHED}/c"):
            if number := re.fullmatch(r"(?:c\.)?(\d+)", name, re.ASCII):
                part = flags[int(number[1]) * step :][:step]
                part[:] = self.flags_around(int(number[1]) * step)[: len(part)]
        return flags

    def flags_around(self, index: int) -> Values:
        """Those in the same file as a scene's."""
        try:
            return self.flags.read_chunk(index)[:, 0]
        except DamageError:
            return np.zeros(self.flags.scenes, bool)

    def count_finished(self) -> int:
        return int(self.finished().sum())

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Scene:
        return self.read(index)

    def read(self, index: int, rows: slice = slice(None)) -> Scene:
        """A scene in float32, or only some of its rows."""
        index, (_, height, *row) = checks.index(index, len(self)), self.arrays["cube"].shape
        if not (wanted := range(height)[rows]) or wanted.step != 1:
            raise ValueError(
                f"rows must be one or more neighbouring rows of the {height}, not {rows}"
            )
        if len(wanted) * math.prod(row) > checks.MAX_VALUES:
            raise ValueError(
                f"scene {index} of {self.place.name} is over the limit of 2^32 values in memory; "
                "take it in parts with read(index, rows)"
            )
        if not self.flags_around(index)[index % self.flags.scenes]:
            raise ValueError(
                f"scene {index} of {self.place.name} was never finished; generate the archive again to finish it"
            )
        fields: dict[str, Any] = {
            name: self._read(name, index, wanted) for name in self.arrays if name in AXES
        }
        scene = Scene(
            **fields,
            wavelengths=self.wavelengths,
            names=self.names,
            drawn={name: self._read(name, index, wanted) for name in self.arrays if "." in name},
            variability=partial(Archive._pixel_endmembers, self, index, wanted),
        )
        return scene if scene.library_rows is None else self.recipe.named(scene)

    def verify(self, progress: bool = True) -> list[Fault]:
        """Reads everything, and gives the scenes that are unfinished or damaged. Raises if the recipe is."""
        step, finished = self.arrays["cube"].scenes, self.finished()
        self.recipe  # noqa: B018
        edges = np.flatnonzero(np.diff(~finished, prepend=False, append=False)).tolist()
        faults = [
            Fault(range(*ends), "never finished")
            for ends in zip(edges[::2], edges[1::2], strict=True)
        ]

        def check(first: int) -> Fault | None:
            return self._damage(range(first, first + int(finished[first : first + step].sum())))

        firsts = np.flatnonzero(finished[::step]) * step
        with (
            progress_bar("Verifying", len(firsts), progress) as show,
            ThreadPoolExecutor(torch.get_num_threads()) as pool,
        ):
            for done in range(0, len(firsts), _CHECKED_TOGETHER):
                faults += filter(
                    None, pool.map(check, firsts[done : done + _CHECKED_TOGETHER].tolist())
                )
                show(min(len(firsts), done + _CHECKED_TOGETHER))
        return sorted(faults, key=lambda fault: fault.scenes.start)

    def __repr__(self) -> str:
        return f"Archive({self.place.name!r}, scenes={len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.place.location,)

    def _damage(self, scenes: range) -> Fault | None:
        try:
            for array in self.arrays.values():
                for place in array.chunks(scenes):
                    array.read_chunk(*place)
        except DamageError as error:
            return Fault(scenes, str(error))
        return None

    def _array(self, name: str) -> Any:
        try:
            array = self._group.get(name)
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise ValueError(
                f"{self.place.name} is damaged: the description of its {name} is: {error}"
            ) from None
        if not isinstance(array, zarr.Array):
            raise ValueError(
                f"{self.place.name} is damaged, or its writing has not begun: it has no {name}"
            )
        return array

    def _stored(self, name: str) -> StoredArray:
        return StoredArray(self.place, name, self._array(name).metadata)

    def _constant(self, name: str, most: int) -> Values:
        array = self._array(name)
        try:
            if array.ndim != 1 or max(array.size, *array.chunks) > most:
                raise ValueError("it is too large")
            keys = (array.metadata.encode_chunk_key((at,)) for at in range(array.nchunks))
            if any(self.place.read(f"{name}/{key}") is None for key in keys):
                raise ValueError("a file is missing")
            return np.asarray(array[:])
        except (ValueError, RuntimeError) as error:
            raise ValueError(f"the {name} of {self.place.name} is damaged: {error}") from None

    def _check_shapes(self) -> None:
        sizes: dict[str, int] = {}
        for name, array in self.arrays.items():
            axes = layout.STORED_AXES.get(name, ())
            agreed = tuple(map(sizes.setdefault, axes, array.shape[1:]))
            if (
                len(array.shape) != 1 + len(axes)
                or agreed != array.shape[1:]
                or not len(self) <= array.shape[0] <= MAX_COUNT
            ):
                raise ValueError(
                    f"{self.place.name} is damaged: its {name} {list(array.shape)} does not fit the rest"
                )
        checks.size((sizes["y"], sizes["x"]))
        checks.integer("the number of materials", sizes["material"], 1, checks.MAX_MATERIALS)

    def _read(self, name: str, index: int, rows: range) -> Tensor:
        try:
            is_image = layout.STORED_AXES.get(name, ())[:2] == IMAGE
            values = torch.from_numpy(self.arrays[name].read(index, rows if is_image else None))
        except DamageError as error:
            raise ValueError(
                f"the {name} of scene {index} in {self.place.name} is damaged: {error}"
            ) from None
        return values.float() if values.dtype == torch.float16 else values

    def _pixel_endmembers(self, index: int, rows: range) -> Tensor:
        if layout.PIXEL_ENDMEMBERS in self.arrays:
            return self._read(layout.PIXEL_ENDMEMBERS, index, rows)
        if len(rows) == self.recipe.size[0]:
            return self.recipe.scene(index).pixel_endmembers()
        height = len(rows) + -len(rows) % ROW_MULTIPLE
        strips = self.recipe.strips(index, height)[rows.start // height : rows[-1] // height + 1]
        return torch.cat([make().pixel_endmembers()[0] for make in strips])[rows.start % height :][
            : len(rows)
        ]
