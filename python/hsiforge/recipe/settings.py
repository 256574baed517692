"""A recipe's settings: reading them from TOML, overriding them and checking them."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from hsiforge import gan
from hsiforge.core import checks, storage
from hsiforge.recipe.abundances import Abundances
from hsiforge.recipe.endmembers import Endmembers, FromLibrary
from hsiforge.recipe.geometry import Geometries
from hsiforge.recipe.mixing import Hapke, Mixing
from hsiforge.recipe.sensor import Sensor
from hsiforge.recipe.stage import Table

MAX_FILE_BYTES = 1 << 20
_PRESETS = storage.bundled("presets", ".toml")
_USUAL_KINDS = {
    "abundances": "automaton",
    "endmembers": "learned",
    "mixing": "linear",
    "geometry": "constant",
}
_PATH_KEYS = ("path", "truth", "generator")


class Settings(Table):
    """Those of one scene: ranges have been drawn."""

    size: int | list[int] | None = None
    seed: int = Field(0, ge=0, le=checks.MAX_SEED)
    abundances: Abundances
    endmembers: Endmembers
    mixing: Mixing
    geometry: Geometries
    sensor: Sensor = Sensor()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not isinstance(self.mixing, Hapke):
            if self.geometry.model_fields_set != {"kind"} or self.geometry.kind != "constant":
                raise ValueError("geometry acts only when mixing.kind is 'intimate' or 'areal'")
        elif not isinstance(self.endmembers, FromLibrary) or self.endmembers.scaling is not None:
            raise ValueError(
                f"{self.mixing.kind} mixing needs endmembers.kind 'library', without scaling"
            )
        return self

    @classmethod
    def checked(cls, settings: Mapping[str, Any]) -> "Settings":
        whole = dict(settings)
        for name, kind in _USUAL_KINDS.items():
            if isinstance(table := whole.get(name, {}), dict):
                whole[name] = {"kind": kind, **table}
        try:
            return cls.model_validate(whole)
        except ValidationError as error:
            raise ValueError(_first_fault(error, whole)) from None


def preset_names() -> list[str]:
    return list(_PRESETS)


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
        for key in _PATH_KEYS if isinstance(table, dict) else ():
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
            kind = old.get("kind", _USUAL_KINDS.get(name))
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


def _first_fault(error: ValidationError, settings: Any) -> str:
    # Of a union's complaints, one about the value says more than those about its type.
    fault = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
    names = []
    step: Any
    for step in fault["loc"]:  # these include the names of kinds and types, which users never wrote
        if (isinstance(settings, dict) and step in settings) or (
            isinstance(settings, list) and isinstance(step, int)
        ):
            settings = settings[step]
            names.append(str(step))
    if fault["type"] == "missing":
        return f"{'.'.join([*names, str(fault['loc'][-1])])} is missing"
    if fault["type"] == "union_tag_invalid":
        return f"{names[0]}.kind must be one of {fault['ctx']['expected_tags']}, not {settings['kind']!r}"
    if fault["type"] == "value_error":
        return (f"{'.'.join(names)}: " if names else "") + str(fault["ctx"]["error"])
    return f"{'.'.join(names)} is {fault['input']!r}: {fault['msg'][0].lower()}{fault['msg'][1:]}"
