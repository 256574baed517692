"""Reads an archive, and checks it."""

import math
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge.archive import layout
from hsiforge.archive.remaking import WITNESSES, FromArchive, alike, remade, witness_rows
from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.fields import PIXEL_ENDMEMBERS, STANDARD, stored_fields
from hsiforge.core.pixel_endmembers import MissingTruthError
from hsiforge.core.progress import progress_bar
from hsiforge.core.scene import Scene, rows_of
from hsiforge.recipe import Recipe, ranges
from hsiforge.recipe.settings import quantity_of
from hsiforge.stages.sources import Sources
from hsiforge.store.chunks import DamageError, StoredArray
from hsiforge.store.header import FINISHED, Header, ReplacedError, damaged, table_in
from hsiforge.store.packs import Packs
from hsiforge.store.place import Place

MAX_COUNT = 10**9
_ALWAYS = ("cube", "abundances", "endmembers", "mask")
_RANGE_NAME = re.compile(r"\w+(\.\w+)+", re.ASCII)
_CHECKED_TOGETHER = 16  # batches


class Fault(NamedTuple):
    """Scenes that `Archive.verify` finds unfinished or damaged."""

    scenes: range
    """Their numbers."""
    problem: str
    """What is wrong with them, in words."""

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


def read_flags(place: Place, flags: StoredArray) -> dict[int, Values]:
    """Whether each scene of a batch is finished, by its first, for the batches that have any flags."""
    numbers = (re.fullmatch(r"c\.(\d+)", name, re.ASCII) for name in place.names(FINISHED))
    firsts = sorted(int(number[1]) * flags.scenes for number in numbers if number)
    return dict(
        zip(firsts, place.map(lambda first: _flags_around(flags, first), firsts), strict=True)
    )


def _flags_around(flags: StoredArray, index: int) -> Values:
    """Those in the same file as a scene's. One that cannot be read is not set."""
    try:
        return flags.read_chunk(index)[:, 0]
    except DamageError:
        return np.zeros(flags.scenes, bool)


class Archive:
    """Stored scenes: `archive[i]` is a `Scene`, `len(archive)` their number, and iterating gives
    each.

    Reading a scene that was never finished, or is damaged, raises. So does reading any once another
    archive has taken this one's place.
    """

    def __init__(self, path: storage.PathLike | Header) -> None:
        self.header = header = path if isinstance(path, Header) else Header.at(path)
        self.place = header.place
        self.attributes = header.attributes
        self.path = self.place.path or self.place.name
        """Its folder or URL."""
        try:
            further = table_in(self.attributes, "fields")
            self._requested = sorted(name for name in further if further[name]["on_request"])
            self.fields = {
                n: STANDARD[n] for n in STANDARD if n in _ALWAYS or n in header.descriptions
            } | stored_fields(further)
            """The arrays that it stores, but for the drawn values."""
            self._ranges = ranges.names_in(table_in(self.attributes, "recipe"))
            if not all(map(_RANGE_NAME.fullmatch, self._ranges)):
                raise ValueError(f"{self._ranges} are not names of settings")
        except (ValueError, TypeError, LookupError) as error:
            raise damaged(self.place, f"its attributes are wrong: {error}") from None
        self.arrays = {name: header.array(name) for name in (*self.fields, *self._ranges)}
        self.flags = header.array(FINISHED)
        self._check_shapes()
        self.names: tuple[str, ...] = tuple(
            header.constant("material", checks.MAX_MATERIALS).tolist()
        )
        """The name of each material."""
        self._wavelengths = None
        if "wavelength" in header.descriptions:
            self._wavelengths = header.constant("wavelength", self.arrays["cube"].shape[-1])
        spectral = [n for n, f in self.fields.items() if f.has_rows and f.axes[-1].endswith("band")]
        self.packs = Packs.of(header, self.arrays, spectral)
        self._has_packs = True

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe that made the scenes, with what it read from files."""
        self.check_current()
        settings, sources = self.header.recipe()
        return Recipe(settings, Sources(sources))

    @property
    def wavelengths(self) -> Tensor | None:
        """[B] in nanometres, if they are known."""
        return None if self._wavelengths is None else torch.from_numpy(self._wavelengths.copy())

    @property
    def version(self) -> str:
        """The version of hsiforge that began it."""
        return str(self.attributes.get("hsiforge_version"))

    @property
    def options(self) -> layout.Options:
        cube, requested = self.arrays["cube"], tuple(self._requested)
        return layout.Options(
            cube.dtype.name, cube.compressed, PIXEL_ENDMEMBERS in self.arrays, requested
        )

    def __len__(self) -> int:
        return self.flags.shape[0]

    def finished(self) -> Values:
        """[count]: whether each scene is finished. One whose flag cannot be read is not."""
        flags = np.zeros(len(self), bool)
        for first, own in read_flags(self.place, self.flags).items():
            part = flags[first : first + len(own)]
            part[:] = own[: len(part)]
        self.check_current()
        return flags

    def count_finished(self) -> int:
        """How many of its scenes are finished."""
        return int(self.finished().sum())

    def __iter__(self) -> Iterator[Scene]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Scene:
        return self.read(index)

    def read(self, index: int, rows: slice = slice(None), *, fields: Iterable[str] = ()) -> Scene:
        """A scene in float32, or only some of its rows. `fields` that it does not store are made again."""
        index, height = checks.index(index, len(self)), self.arrays["cube"].shape[1]
        if not (wanted := range(height)[rows]) or wanted.step != 1:
            raise ValueError(
                f"rows must be one or more neighbouring rows of the {height}, not {rows}"
            )
        arrays = self.arrays_of(index, [*self.chosen(None), *self.chosen(fields)], wanted)
        drawn = {name: arrays.pop(name) for name in self._ranges}
        scene = Scene.of(
            arrays,
            self.fields if arrays.keys() <= self.fields.keys() else self.recipe.fields,
            wavelengths=self.wavelengths,
            names=self.names,
            quantity=quantity_of(
                table_in(self.attributes, "recipe"), self.attributes.get("quantity", "reflectance")
            ),
            drawn=drawn,
            variability=FromArchive(self, index, wanted)
            if self.attributes.get("varies", True)
            else None,
        )
        return scene.named_from(self.attributes.get("library"))

    def chosen(self, fields: Iterable[str] | None) -> list[str]:
        """Those names, checked; for None, all that it stores but the per-pixel endmembers."""
        if fields is None:
            return [name for name in self.arrays if name != PIXEL_ENDMEMBERS]
        names = [fields] if isinstance(fields, str) else list(fields)
        return names if self.arrays.keys() >= set(names) else self.recipe.chosen(names)

    def arrays_of(
        self, index: int, names: Iterable[str], rows: range | None = None
    ) -> dict[str, Tensor]:
        """Just those arrays of a scene. Any that are not stored are made again from the recipe, which
        must then give the stored cube too."""
        names, (_, height, *row) = list(names), self.arrays["cube"].shape
        rows = range(height) if rows is None else rows
        if len(rows) * math.prod(row) > checks.MAX_VALUES:
            raise ValueError(
                f"scene {index} of {self.place.name} is over the limit of 2^32 values in memory; "
                "take it in parts with read(index, rows)"
            )
        absent = [name for name in names if name not in self.arrays]
        found = self._stored(
            index, [n for n in names if n in self.arrays] + [*WITNESSES] * bool(absent), rows
        )
        if absent:
            found = self._remade(index, absent, rows, found) | found
        return {name: found[name] for name in names}

    def is_made_by(self, recipe: Recipe, index: int) -> bool:
        """Whether that gives one of the finished scenes alike, as far as its first rows tell."""
        rows = witness_rows(recipe, self.arrays["cube"].shape[1])
        names = [
            *WITNESSES,
            *(n for n, f in self.fields.items() if n not in STANDARD and f.dtype == "float32"),
        ]
        return self._alike(self._stored(index, names, rows), remade(recipe, index, rows, names))

    def check_current(self) -> None:
        self.header = self.header.current()

    def check_description(self) -> None:
        """Raises if what describes the scenes, or their recipe, is damaged."""
        self.check_current()
        constants = [name for name in layout.CONSTANTS if name in self.header.descriptions]
        self.header.check([*self.arrays, FINISHED, *constants])
        sources, pool = Sources(self.header.recipe()[1]), self.attributes.get("library")
        if (
            (drawn := sources.stored("library"))
            and "library_rows" in self.arrays
            and pool != drawn["names"].tolist()
        ):
            raise damaged(self.place, "its names of spectra are not those of its recipe")

    def verify(self, progress: bool = True) -> list[Fault]:
        """Reads everything, and gives the scenes that are unfinished or damaged. Raises if what
        describes them is."""
        self.check_description()
        step, finished = self.flags.scenes, self.finished()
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
        self.check_current()
        return sorted(faults, key=lambda fault: fault.scenes.start)

    def __repr__(self) -> str:
        return f"Archive({self.place.name!r}, scenes={len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.place.location, self.header.fingerprint)

    def _stored(self, index: int, names: Iterable[str], rows: range) -> dict[str, Tensor]:
        spans = {name: self._rows_in(name, rows) for name in names}
        found = self.packs.read(index, spans) if self.packs and self._has_packs else None
        if found is None:
            try:
                found = self._read_files(index, spans)
            finally:  # afterwards, so that nothing that was read can be another archive's
                self.check_current()
            self._has_packs = False
        tensors = {name: torch.from_numpy(values) for name, values in found.items()}
        return {
            n: each.float() if each.dtype == torch.float16 else each for n, each in tensors.items()
        }

    def _rows_in(self, name: str, rows: range) -> range | None:
        if name not in self.fields or not self.fields[name].has_rows:
            return None
        height, own = self.arrays["cube"].shape[1], self.arrays[name].shape[1]
        return range(own)[rows_of(name, slice(rows.start, rows.stop), height, own)]

    def _read_files(self, index: int, spans: dict[str, range | None]) -> dict[str, Values]:
        if not _flags_around(self.flags, index)[index % self.flags.scenes]:
            raise ValueError(
                f"scene {index} of {self.place.name} was never finished; generate the archive again to finish it"
            )

        def read(name: str) -> Values:
            try:
                return self.arrays[name].read(index, spans[name])
            except DamageError as error:
                raise DamageError(
                    f"the {name} of scene {index} in {self.place.name} is damaged: {error}"
                ) from None

        return dict(zip(spans, self.place.map(read, spans), strict=True))

    def _remade(
        self, index: int, names: list[str], rows: range, stored: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        lacking = f"{self.place.name} does not store {', '.join(names)}, and"
        try:
            recipe = self.recipe
        except (DamageError, ReplacedError):
            raise
        except ValueError as error:
            raise MissingTruthError(f"{lacking} its recipe cannot be run: {error}") from None
        made = remade(recipe, index, rows, [*WITNESSES, *names])
        if not self._alike({name: stored[name] for name in WITNESSES}, made):
            raise MissingTruthError(
                f"{lacking} its recipe no longer gives scene {index} as hsiforge {self.version} stored it"
            )
        return made

    def _alike(self, stored: dict[str, Tensor], made: dict[str, Tensor]) -> bool:
        return alike(stored, made, self.arrays["cube"].dtype == np.float16)

    def _damage(self, scenes: range) -> Fault | None:
        try:
            for array in self.arrays.values():
                for place in array.chunks(scenes):
                    array.read_chunk(*place)
        except DamageError as error:
            return Fault(scenes, str(error))
        return None

    def _check_shapes(self) -> None:
        sizes: dict[str, int] = {}
        for name, array in self.arrays.items():
            axes = self.fields[name].axes if name in self.fields else ()
            agreed = tuple(map(sizes.setdefault, axes, array.shape[1:]))
            if (
                len(array.shape) != 1 + len(axes)
                or agreed != array.shape[1:]
                or array.scenes != self.flags.scenes
                or not len(self) == array.shape[0] <= MAX_COUNT
            ):
                raise damaged(self.place, f"its {name} {list(array.shape)} does not fit the rest")
        try:
            checks.size((sizes["y"], sizes["x"]))
            checks.integer("the number of materials", sizes["material"], 1, checks.MAX_MATERIALS)
            checks.one_of("its cube", self.arrays["cube"].dtype.name, layout.DTYPES)
        except ValueError as error:
            raise damaged(self.place, str(error)) from None


def _reopened(location: str, fingerprint: str) -> Archive:
    if (archive := Archive(location)).header.fingerprint != fingerprint:
        raise ReplacedError(f"{location} is another archive than the one that was opened")
    return archive
