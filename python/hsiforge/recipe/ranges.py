"""Settings given as {min = ..., max = ...}, which take a new value in each scene."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.ops import draw

# Few enough that what a value costs to prepare, such as a generator's mean, is found in a cache.
LEVELS = 256

# These fix the shapes of the arrays, or how files are read.
_FIXED = (
    "size",
    "seed",
    "abundances.size",
    "endmembers.count",
    "geometry.bands",
    "geometry.spacing",
    "sensor.bands",
    "sensor.widths",
)
_ODD = ("abundances.window",)


class Range(NamedTuple):
    low: float
    high: float

    def drawn(self, name: str, scenes: Tensor, seed: int) -> Tensor:
        """Uniform, ends included. It depends on the name, and not on the recipe's other ranges."""
        ranks = draw.uniform(scenes, seed ^ zlib.crc32(name.encode()) << 31, draw.Stream.RANGES)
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


def _checked(name: str, table: dict[str, Any]) -> Range:
    if any(f"{name}.".startswith(f"{fixed}.") for fixed in _FIXED):
        raise ValueError(f"{name} must be the same in every scene, so it cannot be a range")
    if table.keys() != {"min", "max"} or not all(
        type(end) in (int, float) for end in table.values()
    ):
        raise ValueError(f"{name}: a range is {{min = NUMBER, max = NUMBER}}, not {table}")
    if table["min"] > table["max"]:
        raise ValueError(f"{name}: min is above max")
    return Range(table["min"], table["max"])
