"""What describes an archive: its attributes, its arrays' metadata and its constants.

All is taken from the root's one file, which is written last. So an archive is never seen half
extended. Each array's own file is for other Zarr readers, and `check` compares the two.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
import zarr.buffer

from hsiforge.core import checks, storage
from hsiforge.core.arrays import Values
from hsiforge.store.chunks import DamageError, StoredArray
from hsiforge.store.place import Place

FORMAT = "hsiforge archive"
FORMAT_VERSION = 1
METADATA = "zarr.json"
FINISHED = "finished"
BEGUN = f"{FINISHED}/begun"  # lists the files of an archive that is being laid out
SOURCES = "sources/npz"
RECIPE_KEYS = ("hsiforge_version", "recipe", "identity")


class ReplacedError(ValueError):
    pass


def identity_of(version: Any, settings: Any, sources: bytes) -> str:
    return hashlib.sha256(
        json.dumps([version, settings], sort_keys=True).encode() + sources
    ).hexdigest()


def parsed(data: bytes | None) -> dict[str, Any]:
    """Empty unless it is a JSON object."""
    try:
        return found if isinstance(found := json.loads(data or b""), dict) else {}
    except (ValueError, RecursionError):
        return {}


def table_in(holder: Any, *keys: str) -> dict[str, Any]:
    """Empty if it is absent, or no table."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def damaged(place: Place, what: str) -> DamageError:
    return DamageError(
        f"{place.name} is damaged: {what}. Mend it with `hsiforge verify --repair`, or by generating "
        "it again from its recipe"
    )


def vouches_for(attributes: Mapping[str, Any], sources: bytes) -> bool:
    version, settings, identity = (attributes.get(key) for key in RECIPE_KEYS)
    return identity_of(version, settings, sources) == identity


def constant(place: Place, name: str, description: Any, most: int) -> Values:
    """An array of at most that length that is the same for all scenes."""
    files: dict[str, Any] = {}
    buffer = zarr.buffer.default_buffer_prototype().buffer.from_bytes
    try:
        files[METADATA] = buffer(json.dumps(description).encode())
        array = zarr.open_array(zarr.storage.MemoryStore(files), mode="r")
        if array.ndim != 1 or array.nchunks != 1 or max(array.size, *array.chunks) > most:
            raise ValueError("it is too large")
        key = array.metadata.encode_chunk_key((0,))
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise damaged(place, f"the description of its {name} is wrong: {error}") from None
    if (data := place.read(f"{name}/{key}")) is None:
        raise damaged(place, f"its {name} is missing")
    try:
        files[key] = buffer(data)
        return np.asarray(array[:])
    except (ValueError, RuntimeError) as error:
        raise damaged(place, f"its {name} cannot be read: {error}") from None


class Header:
    def __init__(self, place: Place, root: dict[str, Any], version: object = None) -> None:
        self.place, self.root, self._version = place, root, version
        self.attributes: dict[str, Any] = root["attributes"]
        self.descriptions: dict[str, Any] = table_in(root, "consolidated_metadata", "metadata")
        if not self.descriptions:  # another program has written the root
            names = [name for name in (*place.names(), SOURCES) if name != METADATA]
            own = {name: parsed(place.read(f"{name}/{METADATA}")) for name in names}
            self.descriptions = {name: each for name, each in own.items() if each}

    @classmethod
    def at(cls, location: storage.PathLike | Place) -> "Header":
        place = location if isinstance(location, Place) else Place.at(location)
        if (header := cls.if_any(place)) is not None:
            return header
        if place.names():
            raise ValueError(
                f"the writing of {place.name} has only just begun, and it has no scenes yet"
            )
        raise FileNotFoundError(f"{place.name} does not exist, or is empty")

    @classmethod
    def if_any(cls, place: Place) -> "Header | None":
        """None where one may be begun. Raises FileExistsError if something else is there."""
        if (header := cls._read(place)) is not None:
            return header
        # In this order, because another job may be laying it out meanwhile.
        names, own = place.names(), place.names(FINISHED)
        begun = place.read(BEGUN) is not None
        if (header := cls._read(place)) is not None:
            return header
        is_file = place.path is not None and place.path.exists() and not place.path.is_dir()
        bare = set(names) <= {FINISHED} and all(n.startswith(("partial", "lock")) for n in own)
        if not is_file and (begun or bare):
            return None
        if {FINISHED, "cube", "abundances"} <= set(names):
            raise damaged(place, f"its {METADATA} is missing or cannot be read")
        raise NotAnArchiveError(f"{place.name} exists and is not an hsiforge archive")

    @classmethod
    def _read(cls, place: Place) -> "Header | None":
        version, root = place.version_of(METADATA), parsed(place.read(METADATA))
        if (attributes := table_in(root, "attributes")).get("format") != FORMAT:
            return None
        if (number := attributes.get("format_version")) != FORMAT_VERSION:
            raise ValueError(
                f"{place.name} has format version {number} but this hsiforge reads {FORMAT_VERSION}; "
                "upgrade hsiforge"
            )
        return cls(place, root, version)

    @property
    def fingerprint(self) -> str:
        """Stays as the archive is extended, and changes when it is replaced by another."""
        cube = table_in(self.descriptions, "cube")
        layout = [cube.get(key) for key in ("data_type", "codecs", "chunk_grid")]
        return identity_of(self.attributes.get("identity"), layout, b"")

    def current(self) -> "Header":
        """As it is now. Raises if another archive has taken this one's place."""
        if self._version is not None and self._version == self.place.version_of(METADATA):
            return self
        if (now := Header._read(self.place)) is None or now.fingerprint != self.fingerprint:
            raise ReplacedError(
                f"{self.place.name} was replaced or removed after it was opened; open it again"
            )
        return now

    def array(self, name: str) -> StoredArray:
        try:
            return StoredArray(self.place, name, self.descriptions[name])
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise damaged(
                self.place, f"the description of its {name} is missing or wrong: {error}"
            ) from None

    def constant(self, name: str, most: int) -> Values:
        return constant(self.place, name, self.descriptions.get(name), most)

    def recipe(self) -> tuple[dict[str, Any], bytes]:
        """The settings, and what they read from files."""
        sources = self.constant(SOURCES, checks.MAX_VALUES).tobytes()
        if not vouches_for(self.attributes, sources):
            raise damaged(self.place, "its recipe does not match its hash")
        return self.attributes["recipe"], sources

    def check(self, names: list[str]) -> None:
        """That other Zarr readers find those nodes as this does. Their files may be longer already."""
        files = self.place.map(lambda name: parsed(self.place.read(f"{name}/{METADATA}")), names)
        for name, own in zip(names, files, strict=True):
            listed = table_in(self.descriptions, name)
            if not own or _layout(own) != _layout(listed) or length_of(own) < length_of(listed):
                raise damaged(self.place, f"{name}/{METADATA} is missing or wrong")


class NotAnArchiveError(FileExistsError, ValueError):
    pass


def length_of(description: Mapping[str, Any]) -> int:
    """Of its first axis; 0 if it has none."""
    shape = description.get("shape")
    return shape[0] if isinstance(shape, list) and shape and type(shape[0]) is int else 0


def _layout(description: Mapping[str, Any]) -> str:
    kept = {
        k: v for k, v in description.items() if k not in ("attributes", "consolidated_metadata")
    }
    shape = kept.get("shape")
    return json.dumps(
        kept | {"shape": shape[1:] if isinstance(shape, list) else shape}, sort_keys=True
    )
