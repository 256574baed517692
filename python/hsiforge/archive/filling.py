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
from hsiforge.core.scene import IMAGE, Scene
from hsiforge.recipe import Recipe
from hsiforge.recipe.pipeline import ROW_MULTIPLE

Strips = list[Callable[[], Scene]]

_MOST_WORKERS = 8


class Filler:
    """A batch is the scenes that share their files, named by the first."""

    def __init__(self, archive: Archive, recipe: Recipe, device: str | torch.device) -> None:
        self._archive, self._recipe, self._device = archive, recipe, device
        cube = archive.arrays["cube"]
        if cube.shape[1:] != (*recipe.size, recipe.bands) or any(
            array.scenes != cube.scenes for array in archive.arrays.values()
        ):
            raise ValueError(f"{archive.place.name} is damaged: its arrays do not fit its recipe")
        self.step = cube.scenes
        self._images = {
            name for name in archive.arrays if layout.STORED_AXES.get(name, ())[:2] == IMAGE
        }
        cuts = (archive.arrays[name].rows for name in self._images)
        usual = layout.division(recipe, archive.options)[1]
        self._height = math.lcm(ROW_MULTIPLE, usual, *cuts) if usual < recipe.size[0] else usual
        # Where one file holds several batches' flags, they can be set by one process only.
        self.shareable = archive.flags.scenes == self.step

    def fill(
        self,
        batches: Iterable[int],
        count: int,
        show: Callable[[int], object] = bool,
        prepared: dict[int, Strips] | None = None,
    ) -> None:
        """`count` is how many batches there are; `prepared` holds scenes' strips, and is emptied."""
        whole = self._height >= self._recipe.size[0]
        with _workers(count if whole else _MOST_WORKERS) as run:
            if whole:
                jobs = (partial(self._make_batch, first) for first in batches)
                for done, first in enumerate(run(jobs), 1):
                    self._finish(first)
                    show(done)
                return
            for done, first in enumerate(batches, 1):
                strips = (prepared or {}).pop(first, None) or self._recipe.strips(
                    first, self._height, self._device
                )
                deque(
                    run(
                        partial(self._store, make, first, at * self._height)
                        for at, make in enumerate(strips)
                    ),
                    0,
                )
                del strips  # and with them the scene's maps, before the next are made
                self._finish(first)
                show(done)

    def _scenes(self, first: int) -> range:
        return range(first, min(len(self._archive), first + self.step))

    def _make_batch(self, first: int) -> int:
        self._store(partial(self._recipe.scenes, self._scenes(first), self._device), first, 0)
        return first

    def _store(self, make: Callable[[], Scene], first: int, top: int) -> None:
        arrays = self._archive.arrays
        fields = layout.fields_of(make(), layout.PIXEL_ENDMEMBERS in arrays)
        if arrays["cube"].dtype == np.float16:  # torch converts ten times as fast as NumPy
            fields |= {
                name: _halved(fields[name]) for name in fields if arrays[name].dtype == np.float16
            }
        for name, values in _on_host(fields).items():
            if top == 0 or name in self._images:
                arrays[name].write(values, first, top)

    def _finish(self, first: int) -> None:
        flags, place = self._archive.flags_around(first), first % self._archive.flags.scenes
        flags[place : place + len(self._scenes(first))] = True
        self._archive.flags.write(flags, first - place)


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
