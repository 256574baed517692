"""Reads and writes the files of a Zarr v3 array that is cut along its scenes and rows alone.

Zarr's own pipeline copies each chunk several times, which takes longer than making the scene, and
reads a lost file as if it held the fill value.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import google_crc32c
import numcodecs
import numpy as np
import zarr

from hsiforge.core import checks
from hsiforge.core.arrays import Values
from hsiforge.ops.memory import new_array
from hsiforge.store.place import File, Place

_BLOSC = numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE)
_ABSENT = 2**64 - 1  # in a shard's index
_CHECKSUM_BYTES = 4
_NOWHERE = zarr.storage.StorePath(zarr.storage.MemoryStore())


class DamageError(ValueError):
    pass


class Chunk(NamedTuple):
    """Where one lies in its file."""

    start: int
    size: int
    checksum: int


class StoredArray:
    """A file holds `scenes` scenes by `rows` rows, as one chunk or as a shard of several."""

    def __init__(self, place: Place, name: str, description: dict[str, Any]) -> None:
        """`description` is its Zarr metadata."""
        metadata: Any = zarr.Array.from_dict(_NOWHERE, dict(description)).metadata
        self._place, self.name, self._metadata = place, name, metadata
        self.shape: tuple[int, ...] = metadata.shape
        self.dtype: np.dtype[Any] = metadata.dtype.to_native_dtype().newbyteorder("<")
        self._sharded = metadata.shards is not None
        codecs = [
            c.to_dict() for c in (metadata.codecs[0].codecs if self._sharded else metadata.codecs)
        ]
        steps = [codec["name"] for codec in codecs]
        self.compressed = "blosc" in steps
        self._chunk: tuple[int, ...] = metadata.chunks
        file = metadata.shards or self._chunk
        if (
            steps != ["bytes", *["blosc"] * self.compressed, "crc32c"]
            or codecs[0].get("configuration", {}).get("endian", "little") != "little"
            or self.dtype.kind not in "bif"
            or not self.shape
            or not 0 < math.prod(file) <= checks.MAX_VALUES
            or file[1:] != self._chunk[1:]
            or file[2:] != self.shape[2:]
        ):
            raise ValueError("it is not stored as hsiforge stores it")
        self.scenes: int = file[0]
        # An array with one number for each scene counts as one row.
        self.height, self.rows = (*self.shape, 1)[1], (*file, 1)[1]
        self._block = (self._chunk[0], self.rows, *self.shape[2:])

    def key(self, scene: int, row: int = 0) -> str:
        place = (scene // self.scenes, row // self.rows, *[0] * len(self.shape))[: len(self.shape)]
        return f"{self.name}/{self._metadata.encode_chunk_key(place)}"

    def write(self, values: Values, scene: int, row: int = 0) -> list[Chunk]:
        """Whole files, from the first scene and row of one. Short ones end in the fill value.

        Gives each scene's chunk in the last file.
        """
        values = values.reshape(len(values), -1, *self.shape[2:])
        for top in range(0, values.shape[1], self.rows):
            parts, chunks, end = [], [], 0
            for first in range(0, len(values), self._block[0]):
                data = self._encoded(values[first : first + self._block[0], top : top + self.rows])
                chunks.append(Chunk(end, len(data) + _CHECKSUM_BYTES, google_crc32c.value(data)))
                parts += [data, _stored(chunks[-1].checksum)]
                end += chunks[-1].size
            if self._sharded:
                index = np.full((self.scenes // self._block[0], 2), _ABSENT, "<u8")
                index[: len(chunks)] = [chunk[:2] for chunk in chunks]
                parts += [index.tobytes(), checksum(index.tobytes())]
            self._place.write(self.key(scene, row + top), parts)
        return [chunks[at // self._block[0]] for at in range(len(values))]

    def read(self, scene: int, rows: range | None = None, known: Chunk | None = None) -> Values:
        """A chunk that is `known` is found without its file's index, and must be that very one."""
        rows = range(self.height) if rows is None else rows
        tops = range(rows.start - rows.start % self.rows, rows.stop, self.rows)
        out = new_array((len(tops), *self._block), self.dtype)
        self._place.map(
            lambda at: self.read_chunk(scene, tops[at], out[at], known), range(len(tops))
        )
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

    def read_chunk(
        self, scene: int, row: int = 0, out: Values | None = None, known: Chunk | None = None
    ) -> Values:
        """The chunk [scenes, rows, ...] that holds a place. Raises DamageError if it cannot be trusted."""
        out = new_array(self._block, self.dtype) if out is None else out
        key = self.key(scene, row)
        try:
            with self._place.open(key) as file:
                start, size = known[:2] if known else self._find(file, scene)
                found = self._decode(file, start, size, out.reshape(-1).view(np.uint8))
            if known and found != _stored(known.checksum):
                raise DamageError("is another file by now")
        except FileNotFoundError:
            raise DamageError(f"{key} is missing") from None
        except DamageError as error:
            raise DamageError(f"{key} {error}") from None
        return out

    def _encoded(self, values: Values) -> Any:
        if values.shape == self._block:
            block = np.ascontiguousarray(values, self.dtype)
        else:
            block = np.full(self._block, self._metadata.fill_value, self.dtype)
            block[: len(values), : values.shape[1]] = values
        flat = block.reshape(-1)
        return _BLOSC.encode(flat) if self.compressed else flat.view(np.uint8)

    def _find(self, file: File, scene: int) -> tuple[int, int | None]:
        """The start and size of the scene's chunk."""
        if not self._sharded:
            return 0, None
        length = self.scenes // self._block[0] * 16
        tail = file.tail(length + _CHECKSUM_BYTES)
        if checksum(index := tail[:length]) != tail[length:]:
            raise DamageError("has a cut or damaged index")
        start, size = (
            np.frombuffer(index, "<u8")
            .reshape(-1, 2)[scene % self.scenes // self._block[0]]
            .tolist()
        )
        if start >= 1 << 48 or size > 2 * math.prod(self._block) * self.dtype.itemsize + 1024:
            raise DamageError("lacks the scene")
        return start, size

    def _decode(self, file: File, start: int, size: int | None, out: Values) -> bytes:
        """Gives its checksum."""
        if self.compressed:
            whole = file.read(start, size)
            data, stored = (
                np.frombuffer(whole, np.uint8)[:-_CHECKSUM_BYTES],
                whole[-_CHECKSUM_BYTES:],
            )
        else:
            data, stored = out, file.read_into(out, start, size)
        if len(stored) != _CHECKSUM_BYTES:
            raise DamageError("has the wrong size")
        if stored != checksum(data):
            raise DamageError("does not match its checksum")
        if self.compressed:
            # Blosc trusts the sizes in its header.
            if len(data) < 16 or data[4:16].view("<u4")[::2].tolist() != [len(out), len(data)]:
                raise DamageError("has the wrong size")
            try:
                _BLOSC.decode(data, out)
            except (RuntimeError, ValueError) as error:
                raise DamageError(f"cannot be unpacked: {error}") from None
        return stored


def checksum(data: Any) -> bytes:
    return _stored(google_crc32c.value(data))


def _stored(value: int) -> bytes:
    return int(value).to_bytes(_CHECKSUM_BYTES, "little")
