"""Reads and writes the files of a Zarr v3 array that is cut along its scenes and rows alone.

Zarr's own pipeline copies each chunk several times, which takes longer than making the scene, and
reads a lost file as if it held the fill value.
"""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import google_crc32c
import numcodecs
import numpy as np

from hsiforge.archive.place import Place
from hsiforge.core import checks
from hsiforge.core.arrays import Values
from hsiforge.ops.memory import new_array

_COMPRESSORS = {
    "blosc": numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE),
    "zstd": numcodecs.Zstd(),
}
_ABSENT = 2**64 - 1  # in a shard's index
_CHECKSUM_BYTES = 4


class DamageError(ValueError):
    pass


class StoredArray:
    """A file holds `scenes` scenes by `rows` rows, as one chunk or as a shard of several."""

    def __init__(self, place: Place, name: str, metadata: Any) -> None:
        """`metadata` is a zarr.Array's."""
        self._place, self.name, self._metadata = place, name, metadata
        self.shape: tuple[int, ...] = metadata.shape
        self.dtype: np.dtype[Any] = metadata.dtype.to_native_dtype().newbyteorder("<")
        self._sharded = metadata.shards is not None
        codecs = [
            c.to_dict() for c in (metadata.codecs[0].codecs if self._sharded else metadata.codecs)
        ]
        steps = [codec["name"] for codec in codecs]
        self.checked = steps[-1] == "crc32c"
        self.compression: str | None = next((step for step in steps if step in _COMPRESSORS), None)
        self._chunk: tuple[int, ...] = metadata.chunks
        file = metadata.shards or self._chunk
        if (
            len(steps) != 1 + self.checked + bool(self.compression)
            or codecs[0].get("configuration", {}).get("endian", "little") != "little"
            or self.dtype.kind not in "bif"
            or not self.shape
            or not 0 < math.prod(file) <= checks.MAX_VALUES
            or file[1:] != self._chunk[1:]
            or file[2:] != self.shape[2:]
        ):
            raise ValueError(f"the {name} of {place.name} is not stored as hsiforge stores it")
        self.scenes: int = file[0]
        # An array with one number for each scene counts as one row.
        self.height, self.rows = (*self.shape, 1)[1], (*file, 1)[1]
        self._block = (self._chunk[0], self.rows, *self.shape[2:])

    def key(self, scene: int, row: int = 0) -> str:
        place = (scene // self.scenes, row // self.rows, *[0] * len(self.shape))[: len(self.shape)]
        return f"{self.name}/{self._metadata.encode_chunk_key(place)}"

    def write(self, values: Values, scene: int, row: int = 0) -> None:
        """Whole files, from the first scene and row of one. Short ones end in the fill value."""
        values = values.reshape(len(values), -1, *self.shape[2:])
        for top in range(0, values.shape[1], self.rows):
            parts, index = [], np.full((self.scenes // self._block[0], 2), _ABSENT, "<u8")
            for at, first in enumerate(range(0, len(values), self._block[0])):
                encoded = self._encoded(
                    values[first : first + self._block[0], top : top + self.rows]
                )
                index[at] = index[at - 1].sum() if at else 0, sum(map(len, encoded))
                parts += encoded
            if self._sharded:
                parts += [index.tobytes(), _checksum(index.tobytes())]
            self._place.write(self.key(scene, row + top), parts)

    def read(self, scene: int, rows: range | None = None) -> Values:
        rows = range(self.height) if rows is None else rows
        tops = range(rows.start - rows.start % self.rows, rows.stop, self.rows)
        out = new_array((len(tops), *self._block), self.dtype)
        for top, block in zip(tops, out, strict=True):
            self.read_chunk(scene, top, block)
        own = out[:, scene % self._block[0]].reshape(-1, *self.shape[2:])
        own = own[rows.start - tops.start : rows.stop - tops.start]
        own = own.copy() if self._block[0] > 1 else own  # or it would keep the others in memory
        return own if len(self.shape) > 1 else own.reshape(())

    def chunks(self, scenes: range) -> Iterator[tuple[int, int]]:
        """The first scene and row of each chunk that holds those scenes."""
        for scene in range(
            scenes.start - scenes.start % self._block[0], scenes.stop, self._block[0]
        ):
            yield from ((scene, top) for top in range(0, self.height, self.rows))

    def read_chunk(self, scene: int, row: int = 0, out: Values | None = None) -> Values:
        """The chunk [scenes, rows, ...] that holds a place. Raises DamageError if it cannot be trusted."""
        out = new_array(self._block, self.dtype) if out is None else out
        key = self.key(scene, row)
        try:
            with self._place.open(key) as file:
                self._decode(file, self._seek(file, scene), out.reshape(-1).view(np.uint8))
        except FileNotFoundError:
            raise DamageError(f"{key} is missing") from None
        except (ValueError, RuntimeError) as error:
            raise DamageError(f"{key} {error}") from None
        return out

    def _encoded(self, values: Values) -> list[Any]:
        if values.shape == self._block:
            block = np.ascontiguousarray(values, self.dtype)
        else:
            block = np.full(self._block, self._metadata.fill_value, self.dtype)
            block[: len(values), : values.shape[1]] = values
        flat = block.reshape(-1)
        data = (
            _COMPRESSORS[self.compression].encode(flat) if self.compression else flat.view(np.uint8)
        )
        return [data, _checksum(data)] if self.checked else [data]

    def _seek(self, file: BinaryIO, scene: int) -> int:
        """Moves to the scene's chunk, and gives its size."""
        start, size = 0, file.seek(0, 2)
        if self._sharded:
            length = self.scenes // self._block[0] * 16
            file.seek(end := max(0, size - length - _CHECKSUM_BYTES))
            if _checksum(index := file.read(length)) != file.read() or len(index) < length:
                raise ValueError("has a cut or damaged index")
            at = scene % self.scenes // self._block[0]
            start, size = np.frombuffer(index, "<u8").reshape(-1, 2)[at].tolist()
            if start + size > end:
                raise ValueError("lacks the scene")
        file.seek(start)
        return size

    def _decode(self, file: Any, size: int, out: Values) -> None:
        size -= _CHECKSUM_BYTES * self.checked
        data = np.empty(max(size, 0), np.uint8) if self.compression else out
        if size != len(data) or file.readinto(data) != size:
            raise ValueError("has the wrong size")
        if self.checked and file.read(_CHECKSUM_BYTES) != _checksum(data):
            raise ValueError("does not match its checksum")
        if self.compression == "blosc" and data[4:16].view("<u4")[::2].tolist() != [len(out), size]:
            raise ValueError("has the wrong size")  # Blosc trusts the sizes in its header
        if self.compression:
            _COMPRESSORS[self.compression].decode(data, out)


def _checksum(data: Any) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(_CHECKSUM_BYTES, "little")
