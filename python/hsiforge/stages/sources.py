"""What a recipe reads from files. An archive keeps it, and so needs none of those files."""

import io
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Arrays = Mapping[str, Any]


class Sources:
    """Arrays in named parts. Stored ones are all that there is: no file is read for them."""

    def __init__(self, stored: bytes | None = None) -> None:
        self._sealed = stored is not None
        self._parts: dict[str, dict[str, Any]] = {}
        self._depends: dict[str, Any] = {}
        self._offered: Sources | None = None
        if stored is not None:
            try:
                with zipfile.ZipFile(io.BytesIO(stored)) as members:
                    if sum(member.file_size for member in members.infolist()) > len(stored):
                        raise ValueError("they unpack to more than their size")
                with np.load(io.BytesIO(stored), allow_pickle=False) as arrays:
                    for key, array in arrays.items():
                        part, _, name = key.partition(".")
                        self._parts.setdefault(part, {})[name] = array
            except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
                raise ValueError(f"the stored sources are damaged: {error}") from None

    def get(self, part: str, read: Callable[[], Arrays], depends: object = None) -> Arrays:
        """The arrays that `read` gives, less any that are None. `depends` holds the settings that
        decide them."""
        offered = self._offered
        if offered and part in offered._depends and offered._depends[part] == depends:
            self._parts[part] = offered._parts[part]
        if part not in self._parts:
            if self._sealed:
                raise ValueError(f"the stored sources have no {part}")
            arrays = {k: np.asarray(v).copy() for k, v in read().items() if v is not None}
            if "." in part or not arrays or any(v.dtype.hasobject for v in arrays.values()):
                raise TypeError(f"{part} must be a plain name for some arrays of numbers or text")
            self._parts[part] = arrays
        self._depends[part] = depends
        return self._parts[part]

    def stored(self, part: str) -> Arrays | None:
        return self._parts.get(part)

    def for_changed_settings(self) -> "Sources":
        """New ones, which take a part from these where its settings are the same."""
        sources = Sources()
        sources._offered = self
        return sources

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **self._flat())
        return buffer.getvalue()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sources):
            return NotImplemented
        mine, theirs = (
            {key: (v.shape, v.dtype, v.tobytes()) for key, v in each._flat().items()}
            for each in (self, other)
        )
        return mine == theirs

    def _flat(self) -> dict[str, Any]:
        return {f"{part}.{k}": v for part, arrays in self._parts.items() for k, v in arrays.items()}
