"""An archive at an fsspec URL, such as on S3."""

import errno
import os
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
from fsspec.implementations.local import LocalFileSystem

from hsiforge.core.arrays import Values
from hsiforge.store.place import LOCK, File, Folder, Place

_REQUESTS_AT_ONCE = 16
# The holder of the lock rewrites it this often, in seconds. One that stays the same for the longer
# time was left by a killed writer.
_RENEWAL, _LEASE = 3.0, 30.0


def remote_place(url: str) -> Place:
    try:
        system, root = fsspec.url_to_fs(url)
    except ImportError as error:
        raise ValueError(f"{url} needs another package: {error}") from None
    return (
        Folder(url, Path(root).resolve())
        if isinstance(system, LocalFileSystem)
        else Remote(url, system, root)
    )


class Remote(Place):
    """Files are fetched by name and range alone, since a listing that fsspec has kept may be stale."""

    def __init__(self, url: str, system: Any, root: str) -> None:
        super().__init__(url, url)
        self._root, self._opened = root.rstrip("/"), (os.getpid(), system)

    @property
    def _system(self) -> Any:
        if self._opened[0] != os.getpid():  # a connection does not survive a fork
            self._opened = os.getpid(), fsspec.url_to_fs(self.name)[0]
        return self._opened[1]

    def open(self, key: str) -> "nullcontext[File]":
        return nullcontext(_Object(self._system, f"{self._root}/{key}"))

    def names(self, folder: str = "") -> list[str]:
        path = f"{self._root}/{folder}".rstrip("/")
        self._system.invalidate_cache()
        try:
            listed = self._system.ls(path, detail=False)
        except FileNotFoundError:
            return []
        return [
            name.rstrip("/").rpartition("/")[2]
            for name in listed
            if name.rstrip("/") != path or not folder
        ]

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        if len(listed := list(items)) < 2:
            return list(map(function, listed))
        self._system  # noqa: B018  # opened once, and not by each thread
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(function, listed))

    def write(self, key: str, parts: Sequence[Any], durable: bool = False) -> None:
        self._put(key, b"".join(parts))

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._system.rm_file(f"{self._root}/{key}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._acquire()
        released = threading.Event()

        def renew() -> None:
            while not released.wait(_RENEWAL):
                with suppress(OSError):
                    self._put(LOCK, uuid.uuid4().bytes)

        (renewer := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield
        finally:
            released.set()
            renewer.join()
            self.remove(LOCK)

    def _acquire(self) -> None:
        seen, since, pause = None, time.monotonic(), 0.02
        while not self._create(LOCK):
            if (held := self.read(LOCK)) != seen:
                seen, since = held, time.monotonic()
            leases = int((time.monotonic() - since) // _LEASE)
            # Of several who wait, only one may remove it, or the next holder's would go too.
            if (
                held is not None
                and leases
                and self._create(f"{LOCK}.{zlib.crc32(held):08x}.{leases}")
            ):
                self.remove(LOCK)
            time.sleep(pause := min(1.0, pause * 1.5))

    def _create(self, key: str) -> bool:
        """Whether it was this call that made the file."""
        try:
            self._put(key, token := uuid.uuid4().bytes, mode="create")
        except OSError as error:
            # A request that was sent again can meet its own file; S3 has other errors for a tie.
            held = self.read(key)
            if held is None and not isinstance(error, FileExistsError):
                raise
            return held == token
        return True

    def _put(self, key: str, data: bytes, **options: str) -> None:
        path = f"{self._root}/{key}"
        try:
            self._system.pipe_file(path, data, **options)
        except FileNotFoundError:
            # Making the folders first would make a mistyped bucket too.
            if (bucket := path.partition("/")[0]) and not self._system.exists(bucket):
                raise FileNotFoundError(
                    f"{self.name} cannot be written: there is no {bucket}"
                ) from None
            self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._system.pipe_file(path, data, **options)


class _Object:
    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path = system, path

    def tail(self, size: int) -> bytes:
        return self.read(-size, None)

    def read(self, start: int, size: int | None) -> bytes:
        try:
            return self._system.cat_file(
                self._path, start=start, end=None if size is None else start + size
            )
        except OSError as error:
            if error.errno != errno.EINVAL:  # S3's answer to a range past the end
                raise
            return b""

    def read_into(self, out: Values, start: int, size: int | None) -> bytes:
        data = self.read(start, size)
        out[: len(data)] = np.frombuffer(data, np.uint8)[: len(out)]
        return data[len(out) :]
