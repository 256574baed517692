"""Finds a generator by its bundled name or its path."""

from hsiforge.core import storage
from hsiforge.gan.generator import Generator

MAX_FILE_BYTES = 256 << 20
_FILES = storage.bundled("generators", ".safetensors")


def bundled_names() -> list[str]:
    """The names of the generators that come with hsiforge, which `load` and recipes take."""
    return list(_FILES)


def load(source: storage.PathLike) -> Generator:
    """A bundled generator by name, or the one in a file."""
    return Generator.from_bytes(read_bytes(source), str(source))


def read_bytes(source: storage.PathLike) -> bytes:
    path = storage.bundled_or_file(source, _FILES, "bundled generator")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a generator")
    return path.read_bytes()
