"""The recipes at the points of a grid of settings."""

import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hsiforge.core.storage import PathLike
from hsiforge.recipe import Recipe
from hsiforge.recipe.settings import nested, overridden, plain, without_paths

type Source = Recipe | PathLike
type Sources = Source | Iterable[Source] | Mapping[str, Source]

_MOST = 1000  # each holds its recipe's files


class Condition(NamedTuple):
    source: str
    settings: dict[str, Any]  # those that vary
    recipe: Recipe

    def fingerprint(self) -> str:
        """Of all that its scenes depend on."""
        settings = json.dumps(without_paths(self.recipe.settings), sort_keys=True)
        return hashlib.sha256(settings.encode() + self.recipe.sources.to_bytes()).hexdigest()


def conditions(sources: Sources, vary: Mapping[str, Iterable[Any]]) -> list[Condition]:
    """All are made now, so that a wrong setting shows before any work."""
    grid = {name: _values(name, values) for name, values in vary.items()}
    if (count := math.prod(map(len, grid.values()))) > _MOST:
        raise ValueError(f"the grid has {count} conditions, over the limit of {_MOST}")
    found = []
    for (name, source), point in itertools.product(
        _by_name(sources).items(), itertools.product(*grid.values())
    ):
        settings = dict(zip(grid, point, strict=True))
        varied = {key: value for key, value in settings.items() if len(grid[key]) > 1}
        found.append(Condition(name, varied, _changed(source, nested(settings))))
    return found


def _values(name: str, given: Any) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"the values of {name} must be a list, not {given!r}")
    values: list[Any] = plain({name: list(given)})[name]
    if not values or any(value in values[:at] for at, value in enumerate(values)):
        raise ValueError(f"{name} must take one or more different values, not {values}")
    return values


def _by_name(sources: Sources) -> Mapping[str, Source]:
    if isinstance(sources, Mapping) and sources:
        if any(not isinstance(each, Recipe | str | os.PathLike) for each in sources.values()):
            raise TypeError(
                "a mapping must give recipes by name; make settings into a Recipe first"
            )
        return sources
    listed: list[Any] = (
        [sources] if isinstance(sources, Recipe | str | os.PathLike) else list(sources)
    )
    names = [
        "recipe" + f" {at}" * (len(listed) > 1) if isinstance(each, Recipe) else os.fspath(each)
        for at, each in enumerate(listed)
    ]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"a sweep needs one or more different recipes, not {names}")
    return dict(zip(names, listed, strict=True))


def _changed(source: Source, changes: dict[str, Any]) -> Recipe:
    if not isinstance(source, Recipe):
        return Recipe.load(source, **changes)
    if not changes:
        return source
    return Recipe(overridden(source.settings, changes), source.sources.for_changed_settings())
