"""A scene and its truth."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.fields import PIXEL_ENDMEMBERS, STANDARD, USUAL, Field
from hsiforge.core.pixel_endmembers import (
    ALL,
    Held,
    MissingTruthError,
    PixelEndmembers,
    Shared,
    parts_of,
)
from hsiforge.runtime import isolated, usable_device

if TYPE_CHECKING:
    import xarray

# "reflectance" is the reflectance factor. "counts" are on no known scale.
QUANTITIES = ("reflectance", "I/F", "albedo", "Rrs", "radiance", "counts")
QUANTITY = "hsiforge_quantity"  # the key that states it in a file


@dataclass(frozen=True, eq=False, repr=False)
class Scene:
    """A cube with its truth: one scene, or a batch along leading axes.

    H and W count rows and columns, B bands and R materials. What is unknown or does not apply is
    None. `==` compares all the rest, per-pixel endmembers included.
    """

    cube: Tensor
    """[..., H, W, B]: reflectance from 0 to 1, unless `quantity` says otherwise."""
    mask: Tensor
    """[..., H, W], True where a pixel can be used."""
    abundances: Tensor | None = None
    """[..., H, W, R]: the fraction of each material, not negative and summing to 1."""
    endmembers: Tensor | None = None
    """[..., R, B], in the cube's unit. Where they vary, their mean before any scale."""
    wavelengths: Tensor | None = None
    """[B], in nanometres."""
    names: tuple[str, ...] | None = None
    """The name of each material."""
    scale: Tensor | None = None
    """[..., H, W, R]: the factor on each material's spectrum in each pixel."""
    library_rows: Tensor | None = None
    """[..., R]: which of the recipe's spectra each material is, where they are drawn per scene."""
    albedos: Tensor | None = None
    """[..., R, B]: the single-scattering albedos behind a Hapke scene."""
    incidence: Tensor | None = None
    """[..., H, W]: the angle between the Sun and the normal of the ground, in degrees."""
    emergence: Tensor | None = None
    """[..., H, W]: the angle between the sensor and that normal, in degrees."""
    azimuth: Tensor | None = None
    """[..., H, W]: the angle between those two planes, in degrees; 0 on the side of the Sun."""
    gain: Tensor | None = None
    """[..., W, B]: each detector's factor, which makes stripes and, at 0, dead bands."""
    noise_sigma: Tensor | None = None
    """[..., B]: the root mean square of the noise that was added."""
    drawn: dict[str, Tensor] = field(default_factory=dict)
    """The value that each range of the recipe took, by setting."""
    variability: PixelEndmembers | None = None
    """The per-pixel endmembers, where they are more than `endmembers` times `scale`."""
    extra: dict[str, Tensor] = field(default_factory=dict)
    """Further arrays that stages wrote or that were asked for. Each is an attribute too."""
    declared: Mapping[str, Field] = field(default_factory=dict)
    """The axes and unit of each array in `extra`."""
    quantity: str = "reflectance"
    """What the cube holds: "reflectance", "I/F", "albedo", "Rrs", "radiance" or "counts"."""

    def __post_init__(self) -> None:
        checks.one_of("quantity", self.quantity, QUANTITIES)

    @classmethod
    def of(cls, arrays: Mapping[str, Tensor], declared: Mapping[str, Field], **more: Any) -> Self:
        """From arrays by name; `declared` describes those that are not standard."""
        extra = {name: arrays[name] for name in arrays if name not in STANDARD}
        if (held := arrays.get(PIXEL_ENDMEMBERS)) is not None:
            more["variability"] = Held(held.reshape(-1, *held.shape[-4:]))
        more |= {name: arrays[name] for name in arrays if name in USUAL}
        return cls(**more, extra=extra, declared={name: declared[name] for name in extra})

    @property
    def materials(self) -> int | None:
        """R, or None if the scene has no truth."""
        if self.endmembers is not None:
            return self.endmembers.shape[-2]
        return None if self.abundances is None else self.abundances.shape[-1]

    @isolated
    def pixel_endmembers(self) -> Tensor:
        """Each pixel's own endmembers [..., H, W, R, B], made anew on each call.

        Under linear mixing, the abundances mix them into the noiseless cube. Raises ValueError if the
        scene's file left them out, or if they can no longer be made as they were.
        """
        values = self._pixel_endmembers().whole().to(self.cube.device)
        return values.view(*self.cube.shape[:-3], *values.shape[1:])

    def arrays(self) -> dict[str, Tensor]:
        """The cube and the truth that it has, by name."""
        usual = {name: value for name in USUAL if (value := getattr(self, name)) is not None}
        return usual | self.extra

    def fields(self) -> dict[str, Tensor]:
        """The arrays and the drawn values: all that differs from scene to scene."""
        return self.arrays() | self.drawn

    def describe(self, name: str) -> Field:
        """The axes and unit of one of its arrays."""
        if name == "cube" and self.quantity != "reflectance":
            return dataclasses.replace(STANDARD[name], unit=self.quantity)
        return STANDARD.get(name) or self.declared[name]

    def to_xarray(self) -> "xarray.Dataset":
        """Its arrays and drawn values with named axes, sharing their memory. It needs xarray."""
        import xarray

        depth = self.cube.ndim - 3
        lead = ("scene",) if depth == 1 else tuple(f"scene_{axis}" for axis in range(depth))
        variables: dict[str, Any] = {}
        for name, value in self.fields().items():
            field = Field("drawn") if name in self.drawn else self.describe(name)
            axes = (*lead, *field.axes)[len(lead) + len(field.axes) - value.ndim :]
            units = {"units": field.unit} if field.unit else {}
            variables[name] = axes, value.detach().cpu().numpy(), units
        variables["cube"][2][QUANTITY] = self.quantity
        coordinates: dict[str, Any] = {"material": list(self.names)} if self.names else {}
        if self.wavelengths is not None:
            coordinates["wavelength"] = "band", self.wavelengths.cpu().numpy(), {"units": "nm"}
        return xarray.Dataset(variables, coordinates)

    def replace(self, **changes: Any) -> Self:
        """A copy with those attributes changed, which shares the other arrays."""
        extra = {name: changes.pop(name) for name in self.extra if name in changes}
        return dataclasses.replace(self, **{"extra": self.extra | extra, **changes})

    def named_from(self, pool: Sequence[str] | None) -> Self:
        """One scene, under the names of the spectra that it drew from those."""
        if pool is None or self.library_rows is None or self.names is None:
            return self
        rows = zip(self.library_rows.tolist(), self.names, strict=True)
        return self.replace(names=tuple(name if row < 0 else pool[row] for row, name in rows))

    def pick(self, index: int) -> Self:
        """One scene of a batch, sharing its memory."""
        if self.cube.ndim < 4:
            raise ValueError("this is one scene, not a batch to pick from")
        index, inner = checks.index(index, len(self.cube)), math.prod(self.cube.shape[1:-3])
        scenes = slice(index * inner, (index + 1) * inner)
        return self.replace(
            **{name: value[index] for name, value in self.arrays().items()},
            drawn={name: value[index] for name, value in self.drawn.items()},
            variability=self.variability and self.variability.cut(scenes, ALL),
        )

    def rows(self, rows: slice) -> Self:
        """A strip of the image, sharing its memory."""
        lead, height = self.cube.ndim - 3, self.cube.shape[-3]
        cut = {
            name: value[*[ALL] * lead, rows_of(name, rows, height, value.shape[lead])]
            for name, value in self.arrays().items()
            if self.describe(name).has_rows
        }
        variability = self.variability
        if variability is not None and rows.step not in (None, 1):
            variability = Held(variability.whole())
        return self.replace(**cut, variability=variability and variability.cut(ALL, rows))

    def to(self, device: str | torch.device) -> Self:
        """The same scene with its arrays on that device."""
        where = usable_device(device)
        return self.replace(
            **{name: value.to(where) for name, value in self.arrays().items()},
            drawn={name: value.to(where) for name, value in self.drawn.items()},
        )

    @isolated
    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Scene):
            return NotImplemented
        mine, theirs = (
            {**scene.fields(), "wavelengths": scene.wavelengths} for scene in (self, other)
        )
        return (
            (self.names, self.quantity) == (other.names, other.quantity)
            and mine.keys() == theirs.keys()
            and all(_same(mine[name], theirs[name]) for name in mine)
            and (self.variability is other.variability or self._varies_like(other))
        )

    if not TYPE_CHECKING:  # a checker would take any misspelt attribute for one of these

        def __getattr__(self, name):
            try:
                return vars(self)["extra"][name]
            except KeyError:
                raise AttributeError(f"this scene has no {name!r}") from None

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(value.shape)}" for name, value in self.arrays().items())
        return f"Scene({shapes}, names={self.names})"

    def _pixel_endmembers(self) -> PixelEndmembers:
        if self.variability is not None:
            return self.variability
        if self.endmembers is None:
            raise MissingTruthError("this scene has no endmembers")
        *lead, height, width, _ = self.cube.shape
        shape = self.endmembers.shape[-2:]
        scale = None if self.scale is None else self.scale.reshape(-1, height, width, shape[0])
        return Shared(
            self.endmembers.expand(*lead, *shape).reshape(-1, *shape), scale, (height, width)
        )

    def _varies_like(self, other: "Scene") -> bool:
        """Two scenes that both lack their per-pixel endmembers do."""
        *lead, height, width, bands = self.cube.shape
        sources: list[PixelEndmembers | None] = []
        for scene in self, other:
            try:
                sources.append(scene._pixel_endmembers().settled())
            except MissingTruthError:
                sources.append(None)
        mine, theirs = sources
        if mine is None or theirs is None:
            return mine is theirs
        parts = parts_of((math.prod(lead), height, width, self.materials or 1, bands))
        return all(_same(mine.cut(*each).whole(), theirs.cut(*each).whole()) for each in parts)


def rows_of(name: str, rows: slice, height: int, own_height: int) -> slice:
    """Those rows of an image of `height`, in an array that may be on a coarser grid."""
    if own_height == height:
        return rows
    factor, (top, bottom, step) = height // own_height, rows.indices(height)
    if top % factor or bottom % factor or step != 1:
        raise ValueError(
            f"a row of {name} covers {factor}, so rows must begin and end at multiples of that"
        )
    return slice(top // factor, bottom // factor)


def checked_quantity(quantity: str) -> str:
    """From any letter case."""
    spelt = {each.lower(): each for each in QUANTITIES}.get(str(quantity).lower(), quantity)
    return checks.one_of("quantity", spelt, QUANTITIES)


def default_names(materials: int) -> tuple[str, ...]:
    return tuple(f"material {number}" for number in range(materials))


def _same(first: Tensor | None, second: Tensor | None) -> bool:
    if first is None or second is None:
        return first is second
    second = second.to(first.device)
    return first.shape == second.shape and bool(
        ((first == second) | (first.isnan() & second.isnan())).all()
    )
