"""Writing files so that a failure leaves what was there."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if found.is_dir():
        raise IsADirectoryError(f"{found} is a folder, not a file")
    if not found.is_file():
        raise FileNotFoundError(f"{found} does not exist")
    return found


def sibling(path: Path, purpose: str) -> Path:
    """An unused name beside `path`, with its suffix."""
    return path.with_name(f"{path.stem}.{purpose}-{uuid.uuid4().hex[:8]}{path.suffix}")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only once it is whole."""
    target = Path(path).expanduser()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = sibling(target, "partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Finds out before long work, and not after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path.parent} cannot be written to")
