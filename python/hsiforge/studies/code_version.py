"""Tells when a user's function has changed, so that a sweep does not resume with stale runs."""

import hashlib
import inspect
import numbers
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
from torch import Tensor


def version_of(function: Any) -> str:
    """From its file and the values that it has bound. A script or notebook also holds the sweep's
    own settings, so there it is from the code and the globals that this names. Lists are left out,
    since functions collect things in them."""
    digest, seen = hashlib.sha256(), dict[int, Any]()
    for part in _parts(function, seen):
        digest.update(part + b"\0")
    return digest.hexdigest()[:16]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[bytes]:
    if isinstance(value, bytes | str | numbers.Number | os.PathLike | None):
        yield repr(value).encode(errors="replace")
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield value.tobytes()
    elif isinstance(value, Tensor):
        yield value.detach().cpu().double().numpy().tobytes()
    elif id(value) not in seen:
        seen[id(value)] = value  # kept, so that nothing else gets its id
        for each in _members(value):
            yield from _parts(each, seen)


def _members(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, getattr(value.__self__, "__dict__", None)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        return _of_function(value)
    if callable(value) and not inspect.isclass(value):
        return [type(value).__call__, getattr(value, "__dict__", None)]
    return []


def _of_function(function: FunctionType) -> list[Any]:
    members: list[Any] = [function.__name__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            members.append(cell.cell_contents)
    file = Path(function.__code__.co_filename)
    if function.__module__ != "__main__" and file.is_file():
        return [*members, file.read_bytes()]
    return [*members, function.__code__, *map(function.__globals__.get, _names(function.__code__))]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
