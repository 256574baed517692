"""Lets a small scene be read from a remote store in two requests.

Beside each batch's flags lies a file with a record of one size for each scene: a copy of its small
arrays, and where its large ones are. A record that is lost or wrong is done without.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.store.chunks import Chunk, DamageError, StoredArray, checksum
from hsiforge.store.header import FINISHED, Header


class Packs:
    def __init__(
        self, header: Header, arrays: Mapping[str, StoredArray], large: Collection[str]
    ) -> None:
        self._place, self._arrays, self._large = header.place, arrays, large
        self._step, self._fingerprint = arrays["cube"].scenes, header.fingerprint.encode()
        self._record = np.dtype(
            [("_archive", "S64")]
            + [
                (n, "<u8", (3,)) if n in large else (n, a.dtype, a.shape[1:])
                for n, a in sorted(arrays.items())
            ]
        )

    @classmethod
    def of(
        cls, header: Header, arrays: Mapping[str, StoredArray], large: Collection[str]
    ) -> "Packs | None":
        """None where they would gain nothing."""
        small = sum(
            math.prod(a.shape[1:]) * a.dtype.itemsize for n, a in arrays.items() if n not in large
        )
        useful = header.place.path is None and arrays["cube"].scenes > 1 and small < 1 << 24
        return cls(header, arrays, large) if useful else None

    def write(
        self, first: int, values: Mapping[str, Values], chunks: Mapping[str, Sequence[Chunk]]
    ) -> None:
        records = np.zeros(len(values["cube"]), self._record)
        records["_archive"] = self._fingerprint
        for name in self._arrays:
            records[name] = chunks[name] if name in self._large else values[name]
        parts = (record.tobytes() for record in records)
        self._place.write(
            self._key(first), [each for part in parts for each in (part, checksum(part))]
        )

    def read(self, index: int, rows: Mapping[str, range | None]) -> dict[str, Values] | None:
        """Those rows of those arrays, or None if they must be read in the usual way."""
        size = self._record.itemsize
        try:
            with self._place.open(self._key(index)) as file:
                data = file.read(index % self._step * (size + 4), size + 4)
            if checksum(data[:size]) != data[size:]:
                return None
            if (record := np.frombuffer(data, self._record, 1)[0])["_archive"] != self._fingerprint:
                return None

            def read(name: str) -> Values:
                if name in self._large:
                    return self._arrays[name].read(index, rows[name], Chunk(*record[name].tolist()))
                return np.array(
                    record[name]
                    if (own := rows[name]) is None
                    else record[name][own.start : own.stop]
                )

            return dict(zip(rows, self._place.map(read, rows), strict=True))
        except (FileNotFoundError, DamageError):
            return None

    def _key(self, index: int) -> str:
        return f"{FINISHED}/packed.{index // self._step}"
