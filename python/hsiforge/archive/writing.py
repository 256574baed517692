"""Begins, resumes, extends, replaces or repairs an archive."""

import shutil
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hsiforge import runtime
from hsiforge.archive import cluster, layout
from hsiforge.archive.filling import Filler, Strips
from hsiforge.archive.place import PARTIAL, Place
from hsiforge.archive.reading import MAX_COUNT, Archive, Fault, checked_root
from hsiforge.core import checks, storage
from hsiforge.core.progress import progress_bar
from hsiforge.recipe import Recipe
from hsiforge.recipe.pipeline import ROW_MULTIPLE
from hsiforge.version import __version__

_WAY_OUT = "choose another path, or replace it with overwrite=True (--overwrite)"


def write_archive(
    recipe: Recipe,
    path: storage.PathLike,
    count: int,
    *,
    device: str | torch.device = "cpu",
    overwrite: bool = False,
    progress: bool = True,
    dtype: str = "float32",
    compress: bool = False,
    pixel_endmembers: bool = False,
    shard: tuple[int, int] | None = None,
    scheduler: Any = None,
) -> Archive:
    """Stores the recipe's scenes 0 to count - 1 in a folder or at an fsspec URL, in constant memory.

    An archive of the same recipe at `path` is finished or extended. One of another recipe is
    refused or, with `overwrite`, replaced once the new one is whole. Nothing else is ever replaced.

    `dtype="float16"` halves the cube; `compress` is lossless; `pixel_endmembers` stores those too.
    `shard=(i, n)` does part i, from 0, of n that may run at once. `scheduler` is a Dask client,
    cluster or address.
    """
    if not isinstance(recipe, Recipe):
        raise TypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
    count = checks.integer("count", count, 1, MAX_COUNT)
    options = layout.Options(dtype, bool(compress), bool(pixel_endmembers))
    if shard is not None:
        checks.integer(
            "the shard", shard[0], 0, checks.integer("the number of shards", shard[1], 1) - 1
        )
    if scheduler is None:
        runtime.usable_device(device)
    place = Place(path)
    replacing = _is_taken(place) and overwrite
    if overwrite and shard is not None:
        raise ValueError(
            "a shard cannot overwrite, since the others may have begun; remove the archive first"
        )
    with nullcontext() if scheduler is None else cluster.connected(scheduler) as client:
        job = recipe, count, options, device, progress, shard, client
        if replacing:
            _replace(place, job)
        else:
            _write(place, *job)
    return Archive(path)


def repair_archive(
    path: storage.PathLike, faults: Iterable[Fault], device: str = "cpu", progress: bool = True
) -> None:
    """Makes the scenes that `Archive.verify` found fault with again, from the archive's own recipe."""
    archive = Archive(path)
    filler, sound = Filler(archive, archive.recipe, device), archive.finished()
    for fault in faults:
        sound[fault.scenes.start : fault.scenes.stop] = False
    _check_same_scenes(archive, archive.recipe, sound)
    batches = _unfinished(sound, filler.step)
    with progress_bar("Repairing", len(batches), progress) as show:
        filler.fill(map(int, batches), len(batches), show)


def _is_taken(place: Place) -> bool:
    """By an archive; anything else there raises."""
    is_file = place.path is not None and place.path.exists() and not place.path.is_dir()
    names = [] if is_file else place.names()
    # The folder for unfinished files comes an instant before the first file, perhaps another job's.
    bare = names == [layout.FINISHED] and set(place.names(layout.FINISHED)) <= {Path(PARTIAL).name}
    if layout.root_metadata(place) is not None:
        return True
    if is_file or (names and not bare):
        raise FileExistsError(
            f"{place.name} exists and is not an hsiforge archive; choose another path"
        )
    return False


def _replace(place: Place, job: tuple[Any, ...]) -> None:
    if (target := place.path) is None:
        raise FileExistsError(
            f"{place.name} cannot be replaced in one step; remove it, or choose another URL"
        )
    for entry in target.iterdir():
        if (
            entry.name not in (layout.METADATA, layout.FINISHED)
            and not (entry / layout.METADATA).exists()
        ):
            raise FileExistsError(f"{entry} is not part of the archive; move it before overwriting")
    fresh = storage.sibling(target, "partial")
    try:
        _write(Place(fresh), *job)
        old = target.rename(storage.sibling(target, "replaced"))
        fresh.rename(target)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)
    shutil.rmtree(old)


def _write(
    place: Place,
    recipe: Recipe,
    count: int,
    options: layout.Options,
    device: str | torch.device,
    progress: bool,
    shard: tuple[int, int] | None,
    client: Any,
) -> None:
    archive = _existing(place, recipe, options)
    finished = np.zeros(count, bool)
    if archive is not None:
        _check_same_scenes(archive, recipe, known := archive.finished())
        finished[: len(known)] = known[:count]
    left = count - (0 if archive is None else int(finished.sum()))
    place.check_room(left * options.scene_bytes(recipe) // (shard[1] if shard else 1))
    prepared: dict[int, Strips] = {}
    if archive is None:
        _create(place, recipe, count, options, "cpu" if client else device, prepared)
    elif len(archive) < count:
        layout.extend(place, list(archive.arrays), count)
    archive = Archive(place.location)
    _check_identity(place, recipe)  # of two jobs that began at once, only one can have won

    filler = Filler(archive, recipe, device)
    if (shard or client) and not filler.shareable:
        raise ValueError(
            f"{place.name} keeps its flags in one file, so only one process can write it"
        )
    batches = _unfinished(finished, filler.step)
    if shard:
        batches = batches[batches // filler.step % shard[1] == shard[0]]
    if client or 0 not in batches[:1]:
        prepared.clear()
    total = min(left, len(batches) * filler.step)
    with progress_bar("Generating", total, progress and total > 0) as bar:

        def show(done: int) -> None:
            bar(min(total, done * filler.step))

        if client:
            cluster.fill(client, archive, batches, str(device), show)
        else:
            filler.fill(map(int, batches), len(batches), show, prepared)
    if shard is None and client is None and count >= len(archive):
        place.tidy()


def _existing(place: Place, recipe: Recipe, options: layout.Options) -> Archive | None:
    """The archive to go on with, or None if it has yet to be laid out."""
    if layout.root_metadata(place) is None:
        return None
    _check_identity(place, recipe)
    has_scenes = len(place.names("cube")) > 1
    if not has_scenes and place.read(f"{layout.FINISHED}/{layout.METADATA}") is None:
        return None
    archive = Archive(place.location)
    if (own := archive.options) != options:
        stated = ", ".join(f"{name}={value}" for name, value in vars(own).items())
        raise FileExistsError(f"{place.name} is stored with {stated}; ask for the same, {_WAY_OUT}")
    return archive


def _check_identity(place: Place, recipe: Recipe) -> None:
    attributes = checked_root(place)["attributes"]
    if attributes.get("identity") != layout.identity(
        recipe, str(attributes.get("hsiforge_version"))
    ):
        raise FileExistsError(f"{place.name} holds scenes of another recipe; {_WAY_OUT}")


def _check_same_scenes(archive: Archive, recipe: Recipe, sound: Any) -> None:
    """Before adding to another version's work, that this one makes one of its scenes alike."""
    if archive.version == __version__ or not sound.any():
        return
    index = int(sound.argmax())
    stored, made = archive.read(index, slice(ROW_MULTIPLE)), recipe.strips(index, ROW_MULTIPLE)[0]()
    if not torch.allclose(stored.cube, made.cube[0], rtol=2e-3, atol=1e-4):
        raise FileExistsError(
            f"{archive.place.name} was made by hsiforge {archive.version}, whose scenes differ; {_WAY_OUT}"
        )


def _create(
    place: Place,
    recipe: Recipe,
    count: int,
    options: layout.Options,
    device: str | torch.device,
    prepared: dict[int, Strips],
) -> None:
    """Part of a scene comes first, so that a recipe that cannot run leaves nothing behind."""
    height = layout.division(recipe, options)[1]
    if height < recipe.size[0]:
        prepared[0] = recipe.strips(0, height, device)
    example = prepared[0][0]() if prepared else recipe.scenes([0], device)
    layout.create(place, recipe, example, count, options)


def _unfinished(finished: Any, step: int) -> Any:
    """The first scene of each batch that lacks any."""
    return (
        np.flatnonzero(~np.logical_and.reduceat(finished, np.arange(0, len(finished), step))) * step
    )
