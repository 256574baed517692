"""Lays out, lengthens and mends what describes an archive. The caller holds its lock.

The root comes last and every file is synced, so that a kill or a power cut leaves it as it was or as it
should be.
"""

import copy
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsiforge.archive import layout
from hsiforge.archive.reading import MAX_COUNT, Archive, read_flags
from hsiforge.archive.remaking import SCENES_TRIED, WITNESSES, alike, remade, witness_rows
from hsiforge.core import checks
from hsiforge.core.fields import PIXEL_ENDMEMBERS
from hsiforge.recipe import Recipe
from hsiforge.stages.sources import Sources
from hsiforge.store import header as parts
from hsiforge.store.chunks import DamageError
from hsiforge.store.header import BEGUN, FINISHED, METADATA, SOURCES, Header, parsed, table_in
from hsiforge.store.place import Place


def lay_out(place: Place, files: Mapping[str, bytes]) -> None:
    for key in parsed(place.read(BEGUN)).keys() - files.keys():  # of a job that was killed here
        place.remove(key)
    place.write(BEGUN, [json.dumps(dict.fromkeys(files)).encode()], durable=True)
    _write(place, files)
    place.remove(BEGUN)


def extend(archive: Archive, count: int) -> None:
    place, root, files = archive.place, copy.deepcopy(archive.header.root), {}
    for name in *archive.arrays, FINISHED:
        own = parsed(place.read(f"{name}/{METADATA}"))
        own["shape"][0] = count
        table_in(root, "consolidated_metadata", "metadata", name).get("shape", [0])[0] = count
        files[f"{name}/{METADATA}"] = _encoded(own)
    _write(place, files | {METADATA: _encoded(root)})


def stored_recipe(place: Place) -> Recipe | None:
    """A damaged archive's own, if either copy of its settings and its sources are sound."""
    root = parsed(place.read(METADATA))
    for description in _descriptions(place, root, SOURCES):
        with suppress(DamageError):
            sources = parts.constant(place, SOURCES, description, checks.MAX_VALUES).tobytes()
            for attributes in _origins(place, root):
                if parts.vouches_for(attributes, sources):
                    return Recipe(attributes["recipe"], Sources(sources))
    return None


def mend(
    place: Place, recipe: Recipe, example: Callable[[layout.Options], Mapping[str, Tensor]]
) -> bool:
    """Describes a damaged archive anew, if it proves to be of that recipe. No scene is touched."""
    root, sources = parsed(place.read(METADATA)), recipe.sources.to_bytes()
    if (own := stored_recipe(place)) is not None and not own.makes_like(recipe):
        return False
    vouching = [each for each in _origins(place, root) if parts.vouches_for(each, sources)]
    if vouching and not Recipe(vouching[0]["recipe"], Sources(sources)).makes_like(recipe):
        return False
    options = _possible_options(place, root, recipe)
    arrays = example(options[0])
    lengths = Counter(
        parts.length_of(each)
        for name in (*arrays, FINISHED)
        for each in _descriptions(place, root, name)
    )
    count = next((length for length, _ in lengths.most_common() if 0 < length <= MAX_COUNT), 1)
    headers = [
        Header(place, parsed(layout.files_of(recipe, arrays, count, o)[METADATA])) for o in options
    ]
    flags = read_flags(place, headers[0].array(FINISHED))
    finished = [first + int(np.flatnonzero(own)[-1]) for first, own in flags.items() if own.any()]
    # Whatever the metadata says, the scenes show how they are stored and what made them.
    fitting = next(
        (
            each
            for index in finished[:SCENES_TRIED]
            for each, header in zip(options, headers, strict=True)
            if _holds(header, recipe, index)
        ),
        None,
    )
    if fitting is None and own is None and not vouching:
        return False
    count = min(MAX_COUNT, max(count, max(finished, default=0) + 1))
    files = layout.files_of(recipe, arrays, count, fitting or options[0])
    _write(place, files | {METADATA: _encoded(_with_additions(parsed(files[METADATA]), root))})
    return True


def _write(place: Place, files: Mapping[str, bytes]) -> None:
    for key in sorted(files, key=lambda key: key == METADATA):
        place.write(key, [files[key]], durable=True)


def _encoded(metadata: Mapping[str, Any]) -> bytes:
    return json.dumps(metadata, indent=2).encode()


def _descriptions(place: Place, root: Mapping[str, Any], name: str) -> Iterator[dict[str, Any]]:
    """A node's two copies."""
    yield table_in(root, "consolidated_metadata", "metadata", name)
    yield parsed(place.read(f"{name}/{METADATA}"))


def _origins(place: Place, root: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [table_in(each, "attributes") for each in (root, *_descriptions(place, root, "sources"))]


def _possible_options(
    place: Place, root: Mapping[str, Any], recipe: Recipe
) -> list[layout.Options]:
    """The likeliest first."""
    listed = {*place.names(), *table_in(root, "consolidated_metadata", "metadata")}
    requested = {
        name for name, field in recipe.fields.items() if field.on_request and name in listed
    }
    stated = "".join(json.dumps(each) for each in _descriptions(place, root, "cube"))
    ways = sorted(
        itertools.product(layout.DTYPES, (False, True)),
        key=lambda way: (way[0] not in stated, way[1] != ("blosc" in stated)),
    )
    others = tuple(sorted(requested - {PIXEL_ENDMEMBERS}))
    return [layout.Options(*way, PIXEL_ENDMEMBERS in requested, others) for way in ways]


def _holds(header: Header, recipe: Recipe, index: int) -> bool:
    rows = witness_rows(recipe, recipe.size[0])
    try:
        stored = {
            name: torch.from_numpy(
                header.array(name).read(index, rows if recipe.fields[name].has_rows else None)
            )
            for name in WITNESSES
        }
    except DamageError:
        return False
    return alike(
        stored, remade(recipe, index, rows, WITNESSES), stored["cube"].dtype == torch.float16
    )


def _with_additions(new: dict[str, Any], old: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes and arrays that a user added stay."""
    kept = table_in(old, "attributes")
    new["attributes"] |= {key: kept[key] for key in kept if key not in layout.ATTRIBUTES}
    listed = new["consolidated_metadata"]["metadata"]
    for name, description in table_in(old, "consolidated_metadata", "metadata").items():
        listed.setdefault(name, description)
    return new
