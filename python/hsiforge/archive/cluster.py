"""Fills an archive on a Dask cluster. Workers read the recipe from the archive itself."""

import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from hsiforge import runtime
from hsiforge.archive.filling import Filler
from hsiforge.archive.reading import Archive
from hsiforge.core.arrays import Values
from hsiforge.stages.stage import Stage, register
from hsiforge.version import __version__

if TYPE_CHECKING:
    from distributed import Client
    from distributed.deploy.cluster import Cluster

type Scheduler = str | Client | Cluster
_MOST_BATCHES = 32  # in a task: some seconds of work, to outweigh opening the archive
_QUEUED = 4  # tasks for each of the cluster's threads
_RETRIES = 2


@contextmanager
def connected(scheduler: Scheduler) -> Iterator[Any]:
    """A client, from one or from a cluster or a scheduler's address."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "a scheduler needs Dask: install hsiforge with its extra, [dask]"
        ) from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with Client(scheduler, set_as_default=False) as client:
        yield client


def fill(
    client: Any,
    archive: Archive,
    stages: list[type[Stage]],
    batches: Values,
    device: str,
    show: Callable[[int], object],
) -> None:
    """A task that runs twice writes the same bytes."""
    size = max(1, min(_MOST_BATCHES, len(batches) // 64))
    groups = (batches[at : at + size].tolist() for at in range(0, len(batches), size))
    job = archive.place.location, archive.header.fingerprint, __version__, stages, device
    with closing(results(client, (partial(_fill_here, *job, group) for group in groups))) as counts:
        for done in itertools.accumulate(counts):
            show(done)


def results(client: Any, calls: Iterator[Callable[[], Any]]) -> Generator[Any, None, None]:
    """As they end, with few queued at a time. Dask makes a lost worker's calls again elsewhere."""
    from distributed import as_completed

    running = as_completed(loop=client.loop)
    try:
        while True:
            room = _QUEUED * max(4, sum(client.nthreads().values())) - running.count()
            for call in itertools.islice(calls, max(0, room)):
                running.add(client.submit(call, pure=False, retries=_RETRIES))
            if running.is_empty():
                return
            yield from (future.result() for future in running.next_batch())
    finally:
        client.cancel(list(running.futures))


def prepare_worker(version: str, stages: list[type[Stage]]) -> None:
    if version != __version__:
        raise ValueError(f"a worker has hsiforge {__version__}, not {version}")
    for stage in stages:  # those that Dask sent by value were never defined here
        register(stage)


def _fill_here(
    location: str,
    fingerprint: str,
    version: str,
    stages: list[type[Stage]],
    device: str,
    batches: list[int],
) -> int:
    prepare_worker(version, stages)
    try:
        archive = Archive(location)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"a worker cannot see {location}; use a shared disk or a URL"
        ) from None
    if archive.header.fingerprint != fingerprint:
        raise ValueError(f"a worker sees another archive at {location}")
    Filler(archive, archive.recipe, runtime.usable_device(device)).fill(batches, len(batches))
    return len(batches)
