"""Writes an archive, computing each batch while the one before goes to disk."""

import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from hsiforge import checks, storage
from hsiforge.archive import layout
from hsiforge.archive.reading import Archive, array_in, open_group
from hsiforge.progress import progress_bar
from hsiforge.recipe import Recipe
from hsiforge.scene import Scene

MAX_COUNT = 10**9


def write_archive(
    recipe: Recipe,
    path: storage.PathLike,
    count: int,
    *,
    device: str | torch.device = "cpu",
    overwrite: bool = False,
    progress: bool = True,
) -> Archive:
    """Stores the recipe's scenes 0 to count - 1, in constant memory.

    An archive of the same recipe at `path` is finished or extended. One of another recipe is
    refused or, with `overwrite`, replaced once the new one is whole. Nothing else is ever replaced.
    """
    if not isinstance(recipe, Recipe):
        raise TypeError(f"recipe must be a Recipe, not {type(recipe).__name__}")
    count = checks.integer("count", count, 1, MAX_COUNT)
    if "://" in str(path):
        raise ValueError(f"{path} is a URL; archives are written to a local or mounted folder")
    target = Path(path).expanduser().resolve()
    taken = target.exists() and not (target.is_dir() and not any(target.iterdir()))
    if taken and not layout.is_archive(target):
        raise FileExistsError(f"{path} exists and is not an hsiforge archive; choose another path")
    for entry in target.iterdir() if taken and overwrite else ():
        if entry.name != "zarr.json" and not (entry / "zarr.json").exists():
            raise FileExistsError(f"{entry} is not part of the archive; move it before overwriting")
    resuming = taken and not overwrite
    if resuming and open_group(target).attrs.get("identity") != layout.identity(recipe):
        raise FileExistsError(
            f"{path} holds scenes of another recipe or hsiforge version; choose another path, or "
            "replace it with overwrite=True (--overwrite)"
        )

    example = recipe.scenes([0], device)  # so that a recipe that cannot run changes nothing
    done = int(array_in(open_group(target), layout.FINISHED)[:count].sum()) if resuming else 0
    _check_room(target, (count - done) * sum(v.nbytes for v in example.fields().values()))
    if resuming:
        _extend(target, count)
    elif taken:
        with _beside(target) as fresh:
            layout.create(fresh, recipe, example, count)
            _fill(fresh, recipe, count, device, progress)
            old = target.rename(storage.sibling(target, "replaced"))
            fresh.rename(target)
        shutil.rmtree(old)
    elif target.exists():  # an empty folder, which may be a mount point or the working directory
        layout.create(target, recipe, example, count)
    else:
        with _beside(target) as fresh:
            layout.create(fresh, recipe, example, count)
            fresh.rename(target)
    del example
    _fill(target, recipe, count, device, progress)
    return Archive(target)


@contextmanager
def _beside(target: Path) -> Iterator[Path]:
    """A new folder's path; whatever is still there afterwards is removed."""
    fresh = storage.sibling(target, "partial")
    try:
        yield fresh
    finally:
        shutil.rmtree(fresh, ignore_errors=True)


def _check_room(target: Path, needed: int) -> None:
    free = shutil.disk_usage(
        next(folder for folder in (target, *target.parents) if folder.exists())
    ).free
    if needed > free:
        raise OSError(
            f"{target} needs {needed / 1e9:.1f} GB but the disk has {free / 1e9:.1f} GB free"
        )


def _extend(path: Path, count: int) -> None:
    arrays = dict(open_group(path, "r+").arrays())
    # The flags last: they give the archive's length.
    for name in sorted(arrays, key=lambda name: name == layout.FINISHED):
        axes = getattr(arrays[name].metadata, "dimension_names", None) or ()
        if axes[:1] == ("scene",) and arrays[name].shape[0] < count:
            arrays[name].resize((count, *arrays[name].shape[1:]))
    layout.consolidate(path)


def _fill(
    path: Path, recipe: Recipe, count: int, device: str | torch.device, progress: bool
) -> None:
    # Otherwise zarr compares every value with the fill value, and leaves out chunks of zeros.
    arrays = {
        name: array.with_config({"write_empty_chunks": True})
        for name, array in open_group(path, "r+").arrays()
    }
    finished, size = np.asarray(arrays[layout.FINISHED][:count]), layout.batch_size(recipe)

    def store(first: int, last: int, batch: Scene) -> None:
        for name, values in batch.fields().items():
            arrays[name][first:last] = values.cpu().numpy()
        arrays[layout.FINISHED][first:last] = True
        show(last)

    with (
        progress_bar("Generating", count, progress and not finished.all()) as show,
        ThreadPoolExecutor(1) as writer,
    ):
        pending: Future[None] | None = None
        for first in range(0, count, size):
            last = min(count, first + size)
            if finished[first:last].all():
                continue
            batch = recipe.scenes(range(first, last), device)
            if pending:
                pending.result()
            pending = writer.submit(store, first, last, batch)
            del batch
        if pending:
            pending.result()
