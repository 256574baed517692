"""Settings given as {min = ..., max = ...}, which take a new value in each scene."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hsiforge.core.transfers import SCENES, Drawn, sent
from hsiforge.ops import draw

# Few enough that what a value costs to prepare, such as a generator's mean, is found in a cache.
LEVELS = 256

_ODD = ("abundances.window",)


class Range(NamedTuple):
    low: float
    high: float

    def drawn(self, name: str, scenes: Tensor, seed: int) -> list[Any]:
        """Uniform, ends included. It depends on the name, and not on the recipe's other ranges."""
        ranks = draw.uniform(scenes, draw.named_seed(seed, name), draw.Stream.RANGES).tolist()
        if isinstance(self.low, int):
            step = 2 if name in _ODD else 1
            count = int(self.high - self.low) // step + 1
            return [self.low + step * int(rank * count) for rank in ranks]
        levels = _levels(self.low, self.high)
        return [levels[int(rank * LEVELS)] for rank in ranks]


@lru_cache(maxsize=256)
def _levels(low: float, high: float) -> list[float]:
    return torch.linspace(low, high, LEVELS, dtype=torch.float64).tolist()


def drawn(ranges: Mapping[str, Range], numbers: list[int], seed: int) -> Drawn:
    """What the scenes of those numbers draw."""
    if not ranges:
        return {SCENES: numbers}
    scenes = torch.from_numpy(np.array(numbers))
    return {SCENES: numbers} | {n: each.drawn(n, scenes, seed) for n, each in ranges.items()}


def as_tensors(drawn: Drawn, names: Sequence[str], device: torch.device) -> dict[str, Tensor]:
    """Each [N], int64 or float64. Those of one type go to a GPU together."""
    tensors: dict[str, Tensor] = {}
    for whole in {isinstance(drawn[name][0], int) for name in names}:
        alike = [name for name in names if isinstance(drawn[name][0], int) == whole]
        table = partial(_table, alike)
        tensors.update(zip(alike, sent(table(drawn), device, table), strict=True))
    return {name: tensors[name] for name in names}


def _table(names: Sequence[str], drawn: Drawn) -> Tensor:
    return torch.from_numpy(np.array([drawn[name] for name in names]))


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
