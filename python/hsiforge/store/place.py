"""The folder that holds an archive: on a disk, or at any fsspec URL."""

import os
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock

from hsiforge.core import storage
from hsiforge.core.arrays import Values

# Inside an array's folder, where Zarr readers do not look.
PARTIAL = "finished/partial"
LOCK = "finished/lock"
_MOST_TRIES = 100


class File(Protocol):
    """Parts of one. A `size` of None is all the rest; what lies past the end is left out."""

    def tail(self, size: int) -> bytes: ...

    def read(self, start: int, size: int | None) -> bytes: ...

    def read_into(self, out: Values, start: int, size: int | None) -> bytes:
        """Fills `out`, and gives the few bytes that follow it."""


class Place(ABC):
    """Files by key. `path` is the folder if it is local, and else None."""

    path: Path | None = None

    def __init__(self, name: str, location: str) -> None:
        self.name, self.location = name, location
        self.guard: Callable[[], object] = bool
        """Raises if the folder no longer holds the archive that is being written."""

    @staticmethod
    def at(location: storage.PathLike) -> "Place":
        name = str(location)
        if "://" not in name:
            return Folder(name, Path(location).expanduser().resolve())
        from hsiforge.store.remote import remote_place

        return remote_place(name)

    def read(self, key: str) -> bytes | None:
        try:
            with self.open(key) as file:
                return file.read(0, None)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """For reads, which over a network are better made together."""
        return list(map(function, items))

    @abstractmethod
    def open(self, key: str) -> AbstractContextManager[File]: ...

    @abstractmethod
    def names(self, folder: str = "") -> list[str]:
        """Of the files and folders in one; none if it does not exist."""

    @abstractmethod
    def write(self, key: str, parts: Sequence[Any], durable: bool = False) -> None:
        """The file appears whole or not at all. One that is `durable` outlasts a power cut."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """If it exists."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[object]:
        """Keeps out every other writer that asks, on any machine."""

    def version_of(self, key: str) -> object:
        """Changes when the file does; None if only reading it can tell."""
        return None

    def tidy(self) -> None:  # noqa: B027
        """Removes what killed writers left."""

    def check_room(self, needed: int) -> None:  # noqa: B027
        """Where free space can be known."""


class Folder(Place):
    path: Path

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, str(path))
        self.path = path

    def open(self, key: str) -> "_OpenFile":
        return _OpenFile(f"{self.location}/{key}")

    def names(self, folder: str = "") -> list[str]:
        try:
            return [entry.name for entry in (self.path / folder).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def write(self, key: str, parts: Sequence[Any], durable: bool = False) -> None:
        target = self.path / key
        for tries_left in reversed(range(_MOST_TRIES)):
            partial = self.path / PARTIAL / uuid.uuid4().hex
            try:
                self._make_folder(partial.parent)
                with partial.open("wb") as file:
                    # Now that the file exists: if the archive is replaced later, it goes with the old one.
                    self.guard()
                    file.writelines(parts)
                if durable:
                    storage.sync(partial)
                self._make_folder(target.parent)
                partial.replace(target)
                break
            except BaseException as error:
                partial.unlink(missing_ok=True)
                # Another writer has finished and tidied up.
                if not (isinstance(error, FileNotFoundError | FileExistsError) and tries_left):
                    raise
        if durable:
            storage.sync(target.parent)

    def remove(self, key: str) -> None:
        if (file := self.path / key).parent.resolve().is_relative_to(self.path):
            file.unlink(missing_ok=True)

    def locked(self) -> AbstractContextManager[object]:
        self._make_folder((lock := self.path / LOCK).parent)
        if lock.is_symlink():
            raise ValueError(f"{lock} is a link that leads out of the archive")
        return FileLock(lock)

    def version_of(self, key: str) -> object:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.stat(f"{self.location}/{key}")  # noqa: PTH116
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def tidy(self) -> None:
        if (self.path / PARTIAL).resolve() == self.path / PARTIAL:
            shutil.rmtree(self.path / PARTIAL, ignore_errors=True)

    def check_room(self, needed: int) -> None:
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if needed > (free := shutil.disk_usage(nearest).free):
            raise OSError(
                f"{self.name} needs {needed / 1e9:.1f} GB but the disk has {free / 1e9:.1f} GB free"
            )

    def _make_folder(self, folder: Path) -> None:
        # An archive from elsewhere could otherwise lead the writing anywhere.
        if not folder.resolve().is_relative_to(self.path):
            raise ValueError(f"{folder} is a link that leads out of the archive")
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)


class _OpenFile:
    """Without Python's file objects, which cost as much as reading a patch."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)

    def __enter__(self) -> File:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)

    def tail(self, size: int) -> bytes:
        return self.read(max(0, os.fstat(self._descriptor).st_size - size), size)

    def read(self, start: int, size: int | None) -> bytes:
        if size is not None:
            return os.pread(self._descriptor, size, start)
        with open(self._descriptor, "rb", closefd=False) as file:  # of any length
            file.seek(start)
            return file.read()

    def read_into(self, out: Values, start: int, size: int | None) -> bytes:
        rest = bytearray(64 if size is None else max(0, size - len(out)))
        return bytes(
            rest[: max(0, os.preadv(self._descriptor, [out.data, rest], start) - len(out))]
        )
