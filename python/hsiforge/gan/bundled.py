"""Finds a generator by its bundled name or its path."""

from pathlib import Path

from hsiforge import storage
from hsiforge.gan.generator import Generator

MAX_FILE_BYTES = 256 << 20
_FOLDER = Path(__file__).parents[1] / "data" / "generators"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.safetensors"))


def load(source: storage.PathLike) -> Generator:
    """A bundled generator by name, or the one in a file."""
    return Generator.from_bytes(read_bytes(source), str(source))


def read_bytes(source: storage.PathLike) -> bytes:
    if source in bundled_names():
        source = _FOLDER / f"{source}.safetensors"
    elif not Path(source).expanduser().exists():
        raise FileNotFoundError(
            f"{source} is neither a file nor a bundled generator ({', '.join(bundled_names())})"
        )
    path = storage.existing_file(source)
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a generator")
    return path.read_bytes()
