"""Makes an archive's scenes and stores them. Several threads each do both, so that computing,
transfer from a GPU and writing overlap."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge.archive import layout
from hsiforge.archive.reading import Archive
from hsiforge.core.arrays import Values
from hsiforge.recipe import Recipe
from hsiforge.store.header import FINISHED, damaged, length_of

Arrays = dict[str, Tensor]
Strips = list[Callable[[], Arrays]]

_MOST_WORKERS = 8


class Filler:
    """A batch is the scenes that share their files, named by the first."""

    def __init__(self, archive: Archive, recipe: Recipe, device: str | torch.device) -> None:
        self._archive, self._recipe, self._device = archive, recipe, device
        self._names, height = archive.options.names(recipe), recipe.size[0]
        if archive.arrays["cube"].shape[1:] != (
            *recipe.size,
            recipe.bands,
        ) or archive.arrays.keys() != set(self._names):
            raise damaged(archive.place, "its arrays do not fit its recipe")
        archive.place.guard = archive.check_current
        self._step = archive.flags.scenes
        self._prepared: dict[int, Strips] = {}
        # How many of the scene's rows one of each image's covers.
        self._factors = {
            name: height // archive.arrays[name].shape[1]
            for name, f in archive.fields.items()
            if f.has_rows
        }
        cuts = (archive.arrays[name].rows * factor for name, factor in self._factors.items())
        usual = layout.division(recipe, archive.options)[1]
        self._height = math.lcm(recipe.row_multiple, usual, *cuts) if usual < height else usual

    def fill(
        self,
        batches: Iterable[int],
        count: int,
        show: Callable[[int], object] = bool,
        prepared: dict[int, Strips] | None = None,
    ) -> None:
        """`count` is how many batches there are; `prepared` holds scenes' strips, and is emptied."""
        whole, self._prepared = self._height >= self._recipe.size[0], prepared or {}
        with _workers(count if whole else _MOST_WORKERS) as run:
            if whole:
                for done, _ in enumerate(
                    run(partial(self._make_batch, first) for first in batches), 1
                ):
                    show(done)
                return
            for done, first in enumerate(batches, 1):
                strips = self._prepared.pop(first, None) or self._recipe.array_strips(
                    first, self._height, self._device, self._names
                )
                jobs = (
                    partial(self._store, make, first, at * self._height)
                    for at, make in enumerate(strips)
                )
                deque(run(jobs), 0)
                del strips, jobs  # and with them the scene's maps, before the next are made
                self._finish(first, 1)
                show(done)

    def _make_batch(self, first: int) -> None:
        if first + self._step <= len(self._archive):
            return self._make(range(first, first + self._step))
        # The last batch's files depend on the count, which another job may be raising.
        with self._archive.place.locked():
            count = length_of(self._archive.header.current().descriptions[FINISHED])
            self._make(range(first, min(count, first + self._step)))

    def _make(self, scenes: range) -> None:
        ready = self._prepared.pop(scenes.start, [])
        make = partial(self._recipe.arrays, scenes, self._device, fields=self._names)
        self._store(ready[0] if len(ready) == len(scenes) == 1 else make, scenes.start, 0)
        self._finish(scenes.start, len(scenes))

    def _store(self, make: Callable[[], Arrays], first: int, top: int) -> None:
        arrays, made = self._archive.arrays, make()
        for name, values in made.items():
            stored, lead = arrays[name], 2 if name in self._factors else 1
            if values.shape[lead:] != stored.shape[lead:]:
                raise ValueError(
                    f"the {name} of scene {first} is {list(values.shape[1:])}, "
                    f"unlike the archive's {list(stored.shape[1:])}"
                )
            if stored.dtype == np.float16:  # torch converts ten times as fast as NumPy
                made[name] = _halved(values)
        on_host = _on_host(made)
        if self._archive.place.path is None:  # a disk checks at every file
            self._archive.check_current()
        chunks = {
            name: arrays[name].write(values, first, top // self._factors.get(name, 1))
            for name, values in on_host.items()
            if top == 0 or name in self._factors
        }
        if self._archive.packs is not None:
            self._archive.packs.write(first, on_host, chunks)

    def _finish(self, first: int, count: int) -> None:
        self._archive.flags.write(np.ones(count, bool), first)


def _halved(values: Tensor) -> Tensor:
    if torch.stack(values.aminmax()).abs().max() > torch.finfo(torch.float16).max:
        raise ValueError("the scenes have values above 65,504, which float16 cannot hold")
    return values.half()


def _on_host(fields: dict[str, Tensor]) -> dict[str, Values]:
    device = fields["cube"].device
    if device.type == "cuda":  # to pinned memory on another stream, beside the next batch's kernels
        (stream := torch.cuda.Stream(device)).wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):
            copies = {name: value.to("cpu", non_blocking=True) for name, value in fields.items()}
        stream.synchronize()
        fields = copies
    return {name: value.numpy() for name, value in fields.items()}


@contextmanager
def _workers(jobs: int) -> Iterator[Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]]:
    """Gives a function that runs jobs, a few at a time, and yields their results in order.

    Each worker has its own share of the threads. A team of threads would stall whenever a writer
    took a core from one of them.
    """
    threads = torch.get_num_threads()
    count = max(1, min(jobs, threads + 1, _MOST_WORKERS))

    def start() -> None:
        torch.get_num_threads()  # torch's first call in a thread would undo the next
        torch.set_num_threads(-(-threads // count))

    def run(given: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        for job in given:
            pending.append(pool.submit(job))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    pool = ThreadPoolExecutor(count, initializer=start)
    try:
        yield run
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # which new threads inherit
