"""Begins, resumes, extends, replaces or repairs an archive. Any number of jobs may do so at once."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge import runtime
from hsiforge.archive import cluster, description, layout
from hsiforge.archive.filling import Filler, Strips
from hsiforge.archive.reading import MAX_COUNT, Archive, Fault
from hsiforge.archive.remaking import SCENES_TRIED
from hsiforge.archive.replacing import replacing
from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.core.fields import PIXEL_ENDMEMBERS
from hsiforge.core.progress import progress_bar
from hsiforge.recipe import Recipe
from hsiforge.store.chunks import DamageError
from hsiforge.store.header import Header, ReplacedError
from hsiforge.store.place import Place

_WAY_OUT = "choose another path, or replace it with overwrite=True (--overwrite)"


def write_archive(
    recipe: Recipe | Archive,
    path: storage.PathLike,
    count: int,
    *,
    device: str | torch.device = "cpu",
    overwrite: bool = False,
    progress: bool = True,
    dtype: str | None = None,
    compress: bool | None = None,
    pixel_endmembers: bool | None = None,
    fields: Iterable[str] | None = None,
    shard: tuple[int, int] | None = None,
    scheduler: "cluster.Scheduler | None" = None,
) -> Archive:
    """Stores the recipe's scenes 0 to count - 1 in a folder or at an fsspec URL, in constant memory.

    An archive of the same recipe at `path` is mended, finished or extended. One of another recipe is
    refused or, with `overwrite`, replaced once the new one is whole. Nothing else is ever replaced.

    `dtype="float16"` halves the cube; `compress` is lossless; `pixel_endmembers` stores those too, and
    `fields` names others that are made on request. Left out, these are as the archive has them.
    `shard=(i, n)` does part i, from 0, of n that may run at once. `scheduler` is a Dask client,
    cluster or address.
    """
    recipe = recipe.recipe if isinstance(recipe, Archive) else recipe
    if not isinstance(recipe, Recipe):
        raise TypeError(f"recipe must be a Recipe or an Archive, not {type(recipe).__name__}")
    count = checks.integer("count", count, 1, MAX_COUNT)
    asked = _asked(recipe, dtype, compress, pixel_endmembers, fields)
    if shard is not None:
        checks.integer(
            "the shard", shard[0], 0, checks.integer("the number of shards", shard[1], 1) - 1
        )
        if overwrite:
            raise ValueError(
                "a shard cannot overwrite, since the others may have begun; remove the archive first"
            )
    # Settled here, since the threads that make the scenes have their own current device.
    device = runtime.usable_device(device) if scheduler is None else str(device)
    place = Place.at(path)
    if place.path is not None:
        storage.sweep(place.path.parent)
    old = Header.if_any(place) if overwrite else None
    with (
        nullcontext() if scheduler is None else cluster.connected(scheduler) as client,
        nullcontext(place) if old is None else replacing(old) as target,
    ):
        _Job(target, recipe, device, progress, client).write(count, asked, shard)
    return Archive(path)


def repair_archive(
    path: storage.PathLike,
    faults: Iterable[Fault] | None = None,
    device: str | torch.device = "cpu",
    progress: bool = True,
    *,
    recipe: Recipe | None = None,
) -> None:
    """Mends what describes the scenes, and makes again those that `Archive.verify` finds fault with.

    The `recipe` is needed only if the archive's own is damaged.
    """
    place = Place.at(path)
    with suppress(DamageError):
        Header.at(place)  # raises if there is no archive to repair
    if (recipe := recipe or description.stored_recipe(place)) is None:
        raise DamageError(
            f"the recipe in {place.name} is damaged; give the one that made it (--recipe)"
        )
    job = _Job(place, recipe, runtime.usable_device(device), progress, None)
    archive = job.existing()
    assert archive is not None
    sound = archive.finished()
    for fault in archive.verify(progress) if faults is None else faults:
        sound[fault.scenes.start : fault.scenes.stop] = False
    job.check_same_scenes(archive, sound)
    job.fill(archive, sound, "Repairing")


def _asked(
    recipe: Recipe,
    dtype: str | None,
    compress: bool | None,
    pixel_endmembers: bool | None,
    fields: Iterable[str] | None,
) -> dict[str, Any]:
    """The options that were given."""
    asked: dict[str, Any] = (
        {} if dtype is None else {"dtype": checks.one_of("dtype", dtype, layout.DTYPES)}
    )
    flags = {"compress": compress, "pixel_endmembers": pixel_endmembers}
    asked |= {name: bool(flag) for name, flag in flags.items() if flag is not None}
    if fields is not None:
        requested = set(recipe.chosen(fields)) - set(recipe.chosen(None))
        asked |= {"pixel_endmembers": True} if PIXEL_ENDMEMBERS in requested else {}
        asked["fields"] = tuple(sorted(requested - {PIXEL_ENDMEMBERS}))
    return asked


@dataclass
class _Job:
    place: Place
    recipe: Recipe
    device: str | torch.device
    progress: bool
    client: Any
    prepared: dict[int, Strips] = field(default_factory=dict)  # the first scene's, from the example
    _prepared_for: layout.Options | None = None

    def write(self, count: int, asked: dict[str, Any], shard: tuple[int, int] | None) -> None:
        place, parts = self.place, shard[1] if shard else 1
        if (archive := self.existing()) is None:
            place.check_room(
                count * (options := layout.Options(**asked)).scene_bytes(self.recipe) // parts
            )
            # Part of a scene comes first, so that a recipe that cannot run leaves nothing behind.
            files = layout.files_of(self.recipe, self._example(options), count, options)
            with place.locked():
                if Header.if_any(place) is None:  # of jobs that begin at once, the first wins
                    description.lay_out(place, files)
            archive = self._accepted(Archive(Header.at(place)))
        if differing := [
            name for name, value in asked.items() if getattr(archive.options, name) != value
        ]:
            stated = ", ".join(f"{name}={getattr(archive.options, name)}" for name in differing)
            raise FileExistsError(
                f"{place.name} is stored with {stated}; ask for the same, {_WAY_OUT}"
            )
        finished = archive.finished()
        if left := count - int(finished[:count].sum()):
            self.check_same_scenes(archive, finished)
            place.check_room(left * archive.options.scene_bytes(self.recipe) // parts)
        if len(archive) < count:
            with place.locked():
                if len(now := Archive(archive.header.current())) < count:
                    description.extend(now, count)
            archive = Archive(archive.header.current())
            finished = archive.finished()
        self.fill(archive, finished[:count], "Generating", shard)
        if shard is None and count >= len(archive):
            place.tidy()

    def existing(self) -> Archive | None:
        """The archive to go on with, mended if need be, or None if it has yet to be laid out."""
        with suppress(DamageError):
            return self._sound()
        with self.place.locked():
            try:
                return self._sound()  # another job may have mended it
            except DamageError:
                if not description.mend(self.place, self.recipe, self._example):
                    raise FileExistsError(
                        f"{self.place.name} is damaged, and does not prove to be of this recipe; give "
                        "the one that made it, or choose another path"
                    ) from None
        return self._sound()

    def check_same_scenes(self, archive: Archive, sound: Values) -> None:
        """Before adding to earlier work, that the code at hand makes one of its scenes alike."""
        step, differ = archive.flags.scenes, False
        # More than one, since a pixel at a shadow's very edge can differ between devices.
        for first in np.flatnonzero(sound[::step])[:SCENES_TRIED].tolist():
            with suppress(DamageError):
                if archive.is_made_by(self.recipe, first * step):
                    return
                differ = True
        if differ:
            raise FileExistsError(
                f"{self.place.name} was made by hsiforge {archive.version} or by stages whose scenes "
                f"differ from today's; {_WAY_OUT}"
            )

    def fill(
        self, archive: Archive, sound: Values, title: str, shard: tuple[int, int] | None = None
    ) -> None:
        """Makes each batch that has a scene which is not sound."""
        step = archive.flags.scenes
        batches = np.flatnonzero(~np.logical_and.reduceat(sound, np.arange(0, len(sound), step)))
        batches = (batches[batches % shard[1] == shard[0]] if shard else batches) * step
        if self.client or 0 not in batches[:1] or self._prepared_for != archive.options:
            self.prepared.clear()
        total = min(len(sound) - int(sound.sum()), len(batches) * step)
        with progress_bar(title, total, self.progress and total > 0) as bar:

            def show(done: int) -> None:
                bar(min(total, done * step))

            if self.client:
                cluster.fill(
                    self.client, archive, self.recipe.own_stages, batches, str(self.device), show
                )
            else:
                Filler(archive, self.recipe, self.device).fill(
                    map(int, batches), len(batches), show, self.prepared
                )
        archive.check_current()

    def _sound(self) -> Archive | None:
        if (header := Header.if_any(self.place)) is None:
            return None
        (archive := Archive(header)).check_description()
        return self._accepted(archive)

    def _accepted(self, archive: Archive) -> Archive:
        try:
            same = archive.recipe.makes_like(self.recipe)
        except (DamageError, ReplacedError):
            raise
        except ValueError:  # it has a stage that is not known here
            same = False
        if not same:
            raise FileExistsError(f"{self.place.name} holds scenes of another recipe; {_WAY_OUT}")
        self.place.guard = archive.check_current
        return archive

    def _example(self, options: layout.Options) -> dict[str, Tensor]:
        recipe, device = self.recipe, "cpu" if self.client else self.device
        (together, height), names = layout.division(recipe, options), options.names(recipe)
        if height < recipe.size[0]:
            self.prepared[0] = recipe.array_strips(0, height, device, names)
        else:
            whole = recipe.arrays([0], device, fields=names)
            if together > 1:
                return whole
            self.prepared[0] = [whole.copy]
        self._prepared_for = options
        return self.prepared[0][0]()
