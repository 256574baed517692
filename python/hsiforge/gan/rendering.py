"""What each kind of learned spectra gives: per-pixel endmembers that can add noise as they are mixed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from hsiforge.core.pixel_endmembers import PixelEndmembers, part
from hsiforge.sensor.noise import Added

MAX_TEXTURE = 100.0


class Controls(NamedTuple):
    truncation: float
    min_purity: float
    texture: float


# For all scenes or for each. Spectra that have a `row` also take a table of those on the device,
# which a CUDA graph can fill anew.
EachControls = Sequence[Controls] | Tensor


class Draws(NamedTuple):
    """What decides the endmembers of some rows of some scenes."""

    maps: Tensor  # [N, H, W, R]
    scale: Tensor | None  # like the maps
    scenes: Tensor
    seed: int
    controls: EachControls
    rows: range

    def cut(self, scenes: slice, rows: slice) -> "Draws":
        controls = self.controls[scenes] if len(self.controls) > 1 else self.controls
        maps, scale = self.maps[scenes, rows], part(self.scale, scenes, rows)
        return Draws(maps, scale, self.scenes[scenes], self.seed, controls, self.rows[rows])


class Spectra(ABC):
    """How the materials' spectra vary."""

    @property
    @abstractmethod
    def materials(self) -> int: ...

    @property
    @abstractmethod
    def bands(self) -> int: ...

    @abstractmethod
    def samples(
        self, material: int, count: int, controls: Controls, seed: int, scene: int
    ) -> Tensor:
        """Independent spectra [count, B] of one material."""

    @abstractmethod
    def mean_spectra(self, controls: EachControls, device: torch.device) -> Tensor:
        """[n, R, B], for each of the controls; they must not be changed."""

    @abstractmethod
    def rendered(self, draws: Draws) -> "Rendered": ...

    @abstractmethod
    def subset(self, kept: list[int]) -> Self: ...

    @abstractmethod
    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Its tensors and settings in a generator's file."""


@dataclass(frozen=True, eq=False)
class Rendered(PixelEndmembers):
    spectra: Spectra
    draws: Draws

    @abstractmethod
    def mixed(self, weights: Tensor, noise: Added | None = None) -> Tensor | None:
        """Any noise is added in the same pass. Under its own abundances it never gives None."""

    @abstractmethod
    def power(self) -> Tensor:
        """The mean squared value [N, H, W, 1] to expect of their mixture, without making it."""

    def means(self) -> Tensor:
        """The true endmembers [N, R, B]."""
        means = self.spectra.mean_spectra(self.draws.controls, self.draws.scenes.device)
        return means.repeat(len(self.draws.scenes) // max(1, len(means)), 1, 1)
