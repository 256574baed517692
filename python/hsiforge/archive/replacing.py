"""Puts a new archive in the place of an old one, and never loses anything else."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hsiforge.archive import layout
from hsiforge.core import storage
from hsiforge.core.fields import STANDARD
from hsiforge.recipe import ranges
from hsiforge.store.header import FINISHED, METADATA, Header, table_in
from hsiforge.store.place import Folder, Place

_OWN_FILE = re.compile(r"zarr\.json|c(\.\d+)*")
_BESIDE_FLAGS = re.compile(r"partial|begun|lock.*|packed\.\d+")


@contextmanager
def replacing(header: Header) -> Iterator[Place]:
    """Gives a place to write the new one, which takes over only once it is whole."""
    place = header.place
    if (target := place.path) is None:
        raise FileExistsError(
            f"{place.name} cannot be replaced in one step; remove it, or choose another URL"
        )
    _refuse_additions(header)
    with storage.scratch(target.parent) as folder:
        yield Folder(place.name, folder / target.name)
        with place.locked():
            _refuse_additions(header.current())  # of two that overwrite at once, only one wins
            storage.exchange(folder / target.name, target)


def _refuse_additions(header: Header) -> None:
    place, attributes = header.place, header.attributes
    drawn = ranges.names_in(table_in(attributes, "recipe"))
    own = {*STANDARD, *table_in(attributes, "fields"), *drawn, *layout.CONSTANTS, FINISHED}
    added = [f"the attribute {key!r}" for key in attributes if key not in layout.ATTRIBUTES]
    for folder in "", *own:
        for name in place.names(folder):
            key = f"{folder}/{name}".lstrip("/")
            is_file = _OWN_FILE.fullmatch(name) if folder else name == METADATA
            if not (
                key in own or is_file or (folder == FINISHED and _BESIDE_FLAGS.fullmatch(name))
            ):
                added.append(f"{place.location}/{key}")
    if added:
        raise FileExistsError(f"{added[0]} is not part of the archive; move it before overwriting")
