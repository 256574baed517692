"""A scene and its truth."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, Self

import torch
from torch import Tensor

from hsiforge.runtime import usable_device

IMAGE = ("y", "x")

# The axes of each array that a scene may hold, after those of the batch.
AXES: dict[str, tuple[str, ...]] = {
    "cube": (*IMAGE, "band"),
    "abundances": (*IMAGE, "material"),
    "endmembers": ("material", "band"),
    "mask": IMAGE,
    "scale": (*IMAGE, "material"),
    "library_rows": ("material",),
    "albedos": ("material", "band"),
    "incidence": IMAGE,
    "emergence": IMAGE,
    "azimuth": IMAGE,
    "gain": ("x", "band"),
    "noise_sigma": ("band",),
}


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """One scene, or a batch along leading axes. What is unknown or does not apply is None."""

    cube: Tensor
    """Reflectance [..., H, W, B]."""
    mask: Tensor
    """[..., H, W], True where a pixel can be used."""
    abundances: Tensor | None = None
    """[..., H, W, R], on the simplex."""
    endmembers: Tensor | None = None
    """[..., R, B]. Where they vary, their mean before any scale."""
    wavelengths: Tensor | None = None
    """[B], in nanometres."""
    names: tuple[str, ...] | None = None
    """One for each material."""
    scale: Tensor | None = None
    """[..., H, W, R]: the factor on each material's spectrum in each pixel."""
    library_rows: Tensor | None = None
    """[..., R]: which of the recipe's spectra each material is, where they are drawn per scene."""
    albedos: Tensor | None = None
    """[..., R, B]: the single-scattering albedos behind a Hapke scene."""
    incidence: Tensor | None = None
    """[..., H, W], in degrees, like `emergence` and `azimuth`."""
    emergence: Tensor | None = None
    azimuth: Tensor | None = None
    gain: Tensor | None = None
    """[..., W, B]: each detector's factor, which makes stripes and, at 0, dead bands."""
    noise_sigma: Tensor | None = None
    """[..., B]: the root mean square of the noise that was added."""
    drawn: dict[str, Tensor] = field(default_factory=dict)
    """The value that each range of the recipe took, by setting."""
    variability: Callable[[], Tensor] | None = None
    """Makes the per-pixel endmembers where they are more than `endmembers` times `scale`."""

    @property
    def materials(self) -> int | None:
        """How many the truth has."""
        if self.endmembers is not None:
            return self.endmembers.shape[-2]
        return None if self.abundances is None else self.abundances.shape[-1]

    def pixel_endmembers(self) -> Tensor:
        """Each pixel's own endmembers [..., H, W, R, B], made anew on each call.

        Under linear mixing, the abundances mix them into the noiseless cube.
        """
        if self.variability is not None:
            return self.variability()
        if self.endmembers is None:
            raise ValueError("this scene has no endmembers")
        shared = self.endmembers[..., None, None, :, :]
        if self.scale is not None:
            return shared * self.scale[..., None]
        return shared.expand(*self.cube.shape[:-1], -1, -1)

    def arrays(self) -> dict[str, Tensor]:
        """The cube and the truth that it has, by name."""
        return {name: value for name in AXES if (value := getattr(self, name)) is not None}

    def fields(self) -> dict[str, Tensor]:
        """The arrays and the drawn values: all that differs from scene to scene."""
        return self.arrays() | self.drawn

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def variability_after(self, change: Callable[[Tensor], Tensor]) -> Callable[[], Tensor] | None:
        """`variability` followed by `change`; still lazy, and still fit to pickle."""
        return self.variability and partial(_apply, change, self.variability)

    def pick(self, index: int) -> Self:
        """One scene of a batch, sharing its memory."""
        return self.replace(
            **{name: value[index] for name, value in self.arrays().items()},
            drawn={name: value[index] for name, value in self.drawn.items()},
            variability=self.variability_after(itemgetter(index)),
        )

    def rows(self, rows: slice) -> Self:
        """A strip of the image, sharing its memory."""
        lead = (slice(None),) * (self.cube.ndim - 3)
        return self.replace(
            **{name: value[*lead, rows] for name, value in self.arrays().items() if has_rows(name)},
            variability=self.variability_after(itemgetter((*lead, rows))),
        )

    def to(self, device: str | torch.device) -> Self:
        """With its arrays on that device."""
        where = usable_device(device)
        return self.replace(
            **{name: value.to(where) for name, value in self.arrays().items()},
            drawn={name: value.to(where) for name, value in self.drawn.items()},
            variability=self.variability_after(methodcaller("to", where)),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scene):
            return NotImplemented
        mine, theirs = (
            {**scene.fields(), "wavelengths": scene.wavelengths} for scene in (self, other)
        )
        return (
            self.names == other.names
            and mine.keys() == theirs.keys()
            and all(_same(mine[name], theirs[name]) for name in mine)
        )

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(value.shape)}" for name, value in self.arrays().items())
        return f"Scene({shapes}, names={self.names})"


def concatenate(batches: Sequence[Scene]) -> Scene:
    """Batches of like scenes as one batch."""
    first = batches[0]
    if len(batches) == 1:
        return first
    makers = [batch.variability for batch in batches if batch.variability]
    return first.replace(
        **{name: torch.cat([getattr(b, name) for b in batches]) for name in first.arrays()},
        drawn={name: torch.cat([b.drawn[name] for b in batches]) for name in first.drawn},
        variability=partial(_concatenate, makers) if makers else None,
    )


def has_rows(name: str) -> bool:
    return AXES.get(name, ())[:2] == IMAGE


def default_names(materials: int) -> tuple[str, ...]:
    return tuple(f"material {number}" for number in range(materials))


def _apply(change: Callable[[Tensor], Tensor], make: Callable[[], Tensor]) -> Tensor:
    return change(make())


def _concatenate(makers: Sequence[Callable[[], Tensor]]) -> Tensor:
    return torch.cat([make() for make in makers])


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        return first is second
    second = second.to(first.device)
    return first.shape == second.shape and bool(
        ((first == second) | (first.isnan() & second.isnan())).all()
    )
