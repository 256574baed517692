"""A recipe's settings as plain tables: reading them from TOML, and overriding them."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hsiforge import gan
from hsiforge.core import checks, storage
from hsiforge.recipe.defaults import may_be_learned, must_be_learned
from hsiforge.stages.stage import USUAL_KINDS

MAX_FILE_BYTES = 1 << 20
PATH_KEYS = ("path", "truth", "generator")
_PRESETS = storage.bundled("presets", ".toml")


def preset_names() -> list[str]:
    """The bundled recipes, which `Recipe.load` takes by name."""
    return list(_PRESETS)


def is_preset(source: storage.PathLike) -> bool:
    return isinstance(source, str) and source.lower() in _PRESETS


def read(source: storage.PathLike) -> dict[str, Any]:
    """The settings of a preset, of a TOML file, or the usual ones around a generator file."""
    path = storage.bundled_or_file(source, _PRESETS, "preset")
    if path.suffix.lower() == ".safetensors":
        return {"endmembers": {"generator": str(path)}}
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over 1 MB, too large for a recipe")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise ValueError(f"{path} is not a TOML recipe in UTF-8: {error}") from None
    for table in settings.values():
        for key in PATH_KEYS if isinstance(table, dict) else ():
            if isinstance(value := table.get(key), str) and not (
                key == "generator" and value.lower() in gan.bundled_names()
            ):
                table[key] = str(path.parent / Path(value).expanduser())
    if "preset" not in settings:
        return settings
    return overridden(
        read(checks.one_of("preset", settings.pop("preset"), preset_names())), settings
    )


def overridden(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A table's keys change one by one, unless its kind does. None restores a default."""
    result = dict(settings)
    for name, change in plain(changes).items():
        old = result.get(name, {})
        if isinstance(change, dict) and isinstance(old, dict):
            kind = old.get("kind", USUAL_KINDS.get(name))
            if (
                name == "abundances"
                and may_be_learned(old)
                and (must_be_learned(old) or change.get("kind") == "learned")
            ):
                kind = "learned"
            merged = {**old, **change} if change.get("kind", kind) == kind else change
            change = {key: value for key, value in merged.items() if value is not None}
        result[name] = change
    return {name: value for name, value in result.items() if value is not None}


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With only what JSON holds: tuples and arrays as lists, paths as text."""

    def convert(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, np.generic) or hasattr(value, "__array__"):
            return value.tolist()
        raise ValueError(f"a recipe cannot hold {value!r}")

    return json.loads(json.dumps(dict(settings), default=convert))


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Tables, from settings with dotted names."""
    changes: dict[str, Any] = {}
    for name, value in plain(settings).items():
        *tables, key = name.split(".")
        holder = changes
        for table in tables:
            if not isinstance(holder := holder.setdefault(table, {}), dict):
                raise ValueError(f"{table} is given a value, so {name} cannot be")
        holder[key] = holder.get(key, {}) | value if isinstance(value, dict) else value
    return changes


def without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Where its files lay is no part of what a recipe makes."""
    return {
        name: {key: key in PATH_KEYS or value for key, value in table.items()}
        if isinstance(table, dict)
        else table
        for name, table in settings.items()
    }


def quantity_of(settings: Mapping[str, Any], of_spectra: str) -> str:
    """What the cubes of a recipe with those settings and such spectra hold."""
    mixing = settings.get("mixing")
    return "I/F" if isinstance(mixing, Mapping) and mixing.get("radiance_factor") else of_spectra
