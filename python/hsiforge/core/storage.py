"""Writing files so that a failure leaves what was there."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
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


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Gives a folder to write in, whose files move to `folder` only once all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="hsiforge.partial-", dir=folder) as partial:
        yield Path(partial)
        for file in Path(partial).iterdir():
            file.replace(folder / file.name)


def check_writable(path: Path) -> None:
    """Finds out before long work, and not after it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"{path.parent} cannot be written to")


def bundled(folder: str, suffix: str) -> dict[str, Path]:
    """The files that ship in a folder of the package's data, by name."""
    return {
        path.stem: path
        for path in sorted((Path(__file__).parents[1] / "data" / folder).glob(f"*{suffix}"))
    }


def bundled_or_file(source: PathLike, files: Mapping[str, Path], kind: str) -> Path:
    """A bundled file by its name, in any letter case, or else the user's."""
    if isinstance(source, str) and source.lower() in files:
        return files[source.lower()]
    if not Path(source).expanduser().exists():
        raise FileNotFoundError(f"{source} is neither a file nor a {kind} ({', '.join(files)})")
    return existing_file(source)
