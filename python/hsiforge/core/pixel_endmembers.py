"""Each pixel's own endmembers, as a value that can be cut, mixed and made whole.

They are R times the size of the cube, so they are held as what they are made from.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import torch
from torch import Tensor

from hsiforge.core.arrays import spans_of

ALL = slice(None)
_PART_VALUES = 1 << 22


class MissingTruthError(ValueError):
    """Truth that a file left out, or that can no longer be made."""


class PixelEndmembers(ABC):
    """Stands for a tensor [N, H, W, R, B]."""

    @abstractmethod
    def whole(self) -> Tensor:
        """In new memory."""

    @abstractmethod
    def cut(self, scenes: slice, rows: slice) -> "PixelEndmembers":
        """Of some neighbouring scenes and rows, with the same values."""

    def settled(self) -> "PixelEndmembers":
        """The same, with any reading or checking done once, before many cuts."""
        return self

    def mixed(self, weights: Tensor) -> Tensor | None:
        """The sum [N, H, W, B] under weights [N, H, W, R], if that can be had without making them."""
        return None


def parts_of(shape: Sequence[int], values: int = _PART_VALUES) -> list[tuple[slice, slice]]:
    """The scenes and rows of parts of an array [N, H, ...] that each take little memory."""
    rows = max(1, values // max(1, torch.Size(shape[2:]).numel()))
    together = max(1, rows // max(1, shape[1]))
    return [
        (each, span) for each in spans_of(together, shape[0]) for span in spans_of(rows, shape[1])
    ]


def part(values: Tensor | None, scenes: slice, rows: slice) -> Tensor | None:
    return None if values is None else values[scenes, rows]


@dataclass(frozen=True, eq=False)
class Held(PixelEndmembers):
    values: Tensor

    def whole(self) -> Tensor:
        return self.values.clone()

    def cut(self, scenes: slice, rows: slice) -> "Held":
        return Held(self.values[scenes, rows])


@dataclass(frozen=True, eq=False)
class Shared(PixelEndmembers):
    """One set for each scene, times any scale."""

    endmembers: Tensor  # [N, R, B]
    scale: Tensor | None  # [N, H, W, R]
    size: tuple[int, int]

    def whole(self) -> Tensor:
        shared = self.endmembers[:, None, None]
        if self.scale is None:
            return shared.clone().expand(-1, *self.size, -1, -1)
        return shared * self.scale[..., None]

    def cut(self, scenes: slice, rows: slice) -> "Shared":
        size = len(range(self.size[0])[rows]), self.size[1]
        return Shared(self.endmembers[scenes], part(self.scale, scenes, rows), size)

    def mixed(self, weights: Tensor) -> Tensor:
        return torch.ops.hsiforge.mix(self.scaled(weights), self.endmembers[:, None, None])

    def scaled(self, weights: Tensor) -> Tensor:
        return weights if self.scale is None else weights * self.scale


@dataclass(frozen=True, eq=False)
class Scaled(PixelEndmembers):
    source: PixelEndmembers
    factors: Tensor  # [N, H, W, R or 1]

    def whole(self) -> Tensor:
        return self.source.whole() * self.factors[..., None]

    def cut(self, scenes: slice, rows: slice) -> "Scaled":
        return Scaled(self.source.cut(scenes, rows), self.factors[scenes, rows])

    def mixed(
        self,
        weights: Tensor,
    ) -> Tensor | None:
        return self.source.mixed(weights * self.factors)


@dataclass(frozen=True, eq=False)
class SceneByScene(PixelEndmembers):
    sources: Sequence[PixelEndmembers]  # of one scene each

    def whole(self) -> Tensor:
        return torch.cat([source.whole() for source in self.sources])

    def cut(self, scenes: slice, rows: slice) -> "SceneByScene":
        return SceneByScene([source.cut(ALL, rows) for source in self.sources[scenes]])

    def mixed(self, weights: Tensor) -> Tensor | None:
        pairs = zip(self.sources, weights.split(1), strict=True)
        cubes = [cube for source, own in pairs if (cube := source.mixed(own)) is not None]
        return torch.cat(cubes) if len(cubes) == len(weights) else None


@dataclass(frozen=True)
class Missing(PixelEndmembers):
    reason: str

    def whole(self) -> NoReturn:
        raise MissingTruthError(self.reason)

    def settled(self) -> NoReturn:
        self.whole()

    def cut(self, scenes: slice, rows: slice) -> "Missing":
        return self
