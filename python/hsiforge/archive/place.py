"""The folder that holds an archive: on a disk, or at any fsspec URL."""

import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from hsiforge.core import storage

# Inside an array's folder, where Zarr readers do not look.
PARTIAL = "finished/partial"


class Place:
    """Files by key. `path` is the folder if it is local, and else None."""

    def __init__(self, location: storage.PathLike) -> None:
        self.name = str(location)
        self._system: Any = None
        if "://" not in self.name:
            self._root = str(Path(location).expanduser().resolve())
        else:
            import fsspec
            from fsspec.implementations.local import LocalFileSystem

            try:
                system, self._root = fsspec.url_to_fs(self.name)
            except ImportError as error:
                raise ValueError(f"{self.name} needs another package: {error}") from None
            self._system = None if isinstance(system, LocalFileSystem) else system
        self.path = None if self._system else Path(self._root)
        self.location = self.name if self._system else self._root

    def open(self, key: str) -> BinaryIO:
        if self._system:
            return self._system.open(f"{self._root}/{key}", "rb", cache_type="none")
        return open(f"{self._root}/{key}", "rb")  # noqa: PTH123  # pathlib costs as much as the read

    def read(self, key: str) -> bytes | None:
        try:
            with self.open(key) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, folder: str = "") -> list[str]:
        """Of the files and folders in one; none if it does not exist."""
        try:
            if self.path is not None:
                return [entry.name for entry in (self.path / folder).iterdir()]
            self._system.invalidate_cache()
            listed = self._system.ls(f"{self._root}/{folder}".rstrip("/"), detail=False)
        except FileNotFoundError:
            return []
        return [name.rstrip("/").rpartition("/")[2] for name in listed]

    def write(self, key: str, parts: Iterable[Any]) -> None:
        """The file appears whole or not at all, as far as the store allows."""
        if self.path is None:
            self._system.makedirs(f"{self._root}/{key}".rpartition("/")[0], exist_ok=True)
            self._system.pipe_file(f"{self._root}/{key}", b"".join(parts))
            return
        target, partial = self.path / key, self.path / PARTIAL / uuid.uuid4().hex
        for folder in target.parent, partial.parent:
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
            # An archive from elsewhere could otherwise lead the writing anywhere.
            if not folder.resolve().is_relative_to(self.path):
                raise ValueError(f"{folder} is a link that leads out of the archive")
        try:
            with partial.open("wb") as file:
                file.writelines(parts)
            partial.replace(target)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise

    def tidy(self) -> None:
        """Removes what killed writers left."""
        if self.path is not None and (self.path / PARTIAL).resolve() == self.path / PARTIAL:
            shutil.rmtree(self.path / PARTIAL, ignore_errors=True)

    def check_room(self, needed: int) -> None:
        if self.path is None:
            return
        nearest = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        if needed > (free := shutil.disk_usage(nearest).free):
            raise OSError(
                f"{self.name} needs {needed / 1e9:.1f} GB but the disk has {free / 1e9:.1f} GB free"
            )
