"""Settings given as {min = ..., max = ...}, which take a new value in each scene."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.ops import draw

# Few enough that what a value costs to prepare, such as a generator's mean, is found in a cache.
LEVELS = 256

_ODD = ("abundances.window",)


class Range(NamedTuple):
    low: float
    high: float

    def drawn(self, name: str, scenes: Tensor, seed: int) -> Tensor:
        """Uniform, ends included. It depends on the name, and not on the recipe's other ranges."""
        ranks = draw.uniform(scenes, draw.named_seed(seed, name), draw.Stream.RANGES)
        if isinstance(self.low, int):
            step = 2 if name in _ODD else 1
            return self.low + step * draw.below(ranks, int(self.high - self.low) // step + 1)
        levels = torch.linspace(self.low, self.high, LEVELS, dtype=torch.float64).to(scenes.device)
        return levels[draw.below(ranks, LEVELS)]


def filled(settings: Any, value_of: Callable[[str, Range], Any], name: str = "") -> Any:
    """The settings with each range replaced by value_of(its dotted name, the range)."""
    if isinstance(settings, dict) and name and settings.keys() & {"min", "max"}:
        return value_of(name, _checked(name, settings))
    prefix = f"{name}." if name else ""
    if isinstance(settings, dict):
        return {key: filled(value, value_of, prefix + key) for key, value in settings.items()}
    if isinstance(settings, list):
        return [filled(value, value_of, f"{prefix}{at}") for at, value in enumerate(settings)]
    return settings


def names_in(settings: Any) -> list[str]:
    """The dotted name of each range."""
    names: list[str] = []
    filled(settings, lambda name, _: names.append(name))
    return sorted(names)


def place_of(settings: Any, name: str) -> tuple[Any, str | int]:
    """The table or list that holds a dotted name, and the key in it."""
    *outer, last = (int(step) if step.isdigit() else step for step in name.split("."))
    for step in outer:
        settings = settings[step]
    return settings, last


def with_value(holder: Any, path: Sequence[str], value: object) -> Any:
    """A copy of a stage, or of a table or list in it, with that value at the end of the path."""
    if not path:
        return value
    key, *rest = path
    if isinstance(holder, list):
        at = int(key)
        return [*holder[:at], with_value(holder[at], rest, value), *holder[at + 1 :]]
    if isinstance(holder, dict):
        return holder | {key: with_value(holder[key], rest, value)}
    return holder.model_copy(update={key: with_value(getattr(holder, key), rest, value)})


def _checked(name: str, table: dict[str, Any]) -> Range:
    if table.keys() != {"min", "max"} or not all(
        type(end) in (int, float) for end in table.values()
    ):
        raise ValueError(f"{name}: a range is {{min = NUMBER, max = NUMBER}}, not {table}")
    if table["min"] > table["max"]:
        raise ValueError(f"{name}: min is above max")
    return Range(table["min"], table["max"])
