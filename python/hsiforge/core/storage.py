"""Writing files so that a failure leaves what was there."""

import ctypes
import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

type PathLike = str | os.PathLike[str]


def existing_file(path: PathLike) -> Path:
    found = Path(path).expanduser()
    if found.is_dir():
        raise IsADirectoryError(f"{found} is a folder, not a file")
    if not found.is_file():
        raise FileNotFoundError(f"{found} does not exist")
    return found


def is_folder_or_url(path: PathLike) -> bool:
    """Whether it names an archive, as opposed to a single file."""
    return "://" in str(path) or Path(path).expanduser().is_dir()


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A new folder inside `parent` that goes afterwards. If its process is killed, the next one to
    ask for such a folder there removes it."""
    shared = _scratch_root(parent)
    own = shared / uuid.uuid4().hex[:12]
    sweep(parent)
    while True:  # another process removes the shared folder when it leaves it empty
        parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            shared.mkdir()
        with suppress(FileNotFoundError):
            own.with_suffix(".lock").touch()
            break
    try:
        with FileLock(own.with_suffix(".lock")):
            own.mkdir()  # only now, so that a folder whose lock is free has been abandoned
            yield own
    finally:
        _remove_scratch(own)


def sweep(parent: Path) -> None:
    """Removes the scratch folders of processes that were killed."""
    for folder in _scratch_root(parent).glob("*/"):
        with suppress(OSError):  # a lock that is held is one of these
            with FileLock(folder.with_suffix(".lock"), timeout=0):
                shutil.rmtree(folder, ignore_errors=True)
            _remove_scratch(folder)


def _scratch_root(parent: Path) -> Path:
    if (root := parent / f"hsiforge.partial-{os.getuid()}").is_symlink():
        raise FileExistsError(f"{root} is a link, where hsiforge keeps unfinished files; remove it")
    return root


def _remove_scratch(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.with_suffix(".lock").unlink(missing_ok=True)
    with suppress(OSError):
        folder.parent.rmdir()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only once it is whole."""
    target = Path(path).expanduser()
    with replacing_together(target.parent) as folder:
        yield folder / target.name


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Gives a folder to write in, whose files move to `folder` only once all are whole."""
    with scratch(folder) as partial:
        yield partial
        files = list(partial.iterdir())
        for file in files:
            if (folder / file.name).exists():  # a full disk may show only now
                sync(file)
        for file in files:
            file.replace(folder / file.name)


def exchange(first: Path, second: Path) -> None:
    """Gives each folder the other's name; in one step, where the system can."""
    here, both_ways = -100, 2  # AT_FDCWD and RENAME_EXCHANGE
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is not None and rename(here, bytes(first), here, bytes(second), both_ways) == 0:
        return
    aside = second.rename(first.with_name(f"{first.name}.aside"))
    try:
        first.rename(second)
    except BaseException:
        aside.rename(second)
        raise
    aside.rename(first)


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot
            raise
    finally:
        os.close(descriptor)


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
