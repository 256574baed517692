"""The default spectra: whole pixels are drawn, and then shared out among their materials.

csrc/math/components.h says how a pixel is drawn.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.core import checks
from hsiforge.core.arrays import on_device
from hsiforge.core.pixel_endmembers import parts_of
from hsiforge.gan.model import TRUNCATION
from hsiforge.gan.parts import Tensors, check_tensors, prefixed, under
from hsiforge.gan.rendering import Controls, Draws, EachControls, Rendered, Spectra
from hsiforge.ops.components import CODES, COMPONENTS, Variation, components
from hsiforge.ops.confine import confine_
from hsiforge.ops.expand import expand, padded
from hsiforge.ops.memory import new_output
from hsiforge.ops.mix import mix
from hsiforge.ops.render import code_mass
from hsiforge.sensor.noise import Added, Levels, gained_levels, linear_power

_MOST_ANSWER = 0.5  # of a material to the codes, beside its mean


def spread_of(truncation: float) -> float:
    """The factor on all variation: the spread of a normal within ±truncation, over that in training."""

    def deviation(bound: float) -> float:
        if bound < 1e-3:  # nearly uniform
            return bound / math.sqrt(3)
        edge = math.sqrt(2 / math.pi) * bound * math.exp(-bound * bound / 2)
        return math.sqrt(1 - edge / code_mass(bound))

    return deviation(min(truncation, 40.0)) / deviation(TRUNCATION)


@dataclass(frozen=True, eq=False, repr=False)
class Modes(Spectra):
    variation: Variation
    axes: Tensor  # [COMPONENTS, B], orthonormal or zero
    means: Tensor  # [R, B]
    leftover: Tensor  # [R, COMPONENTS]: a pure pixel's variance beyond what its codes explain
    ceiling: Tensor  # [], the most that any band of any spectrum can be

    def __post_init__(self) -> None:
        materials, modes = self.variation.checked()
        shapes: dict[str, Sequence[int | str]] = {
            "axes": [COMPONENTS, "bands"],
            "means": [materials, self.axes.shape[-1]],
            "leftover": [materials, COMPONENTS],
            "ceiling": [],
        }
        check_tensors(self._tensors(), shapes | Variation.shapes(materials, modes))
        if not (self.ceiling > 0 and (self.leftover > 0).all() and self.means.numel()):
            raise ValueError("ceiling, leftover and the number of bands must be above 0")

    @property
    def materials(self) -> int:
        return len(self.means)

    @property
    def bands(self) -> int:
        return self.means.shape[1]

    def samples(
        self, material: int, count: int, controls: Controls, seed: int, scene: int
    ) -> Tensor:
        return (
            self.pure_pixels(material, count, controls, seed, scene)
            .cube()
            .view(-1, self.bands)[:count]
        )

    def pure_pixels(
        self, material: int, count: int, controls: Controls, seed: int, scene: int
    ) -> "ModeRender":
        """At least that many."""
        height = -(-count // checks.MAX_SIDE)
        maps = self.means.new_zeros(1, height, -(-count // max(height, 1)), self.materials)
        maps[..., material] = 1
        return self.rendered(
            Draws(maps, maps, torch.tensor([scene]), seed, [controls], range(height))
        )

    @staticmethod
    def row(controls: Controls) -> tuple[float, float, float]:
        """The spread, impurity and texture that the kernel takes."""
        return spread_of(controls.truncation), 1 - controls.min_purity, controls.texture

    def mean_spectra(self, controls: EachControls, device: torch.device) -> Tensor:
        tables = _tables(self, device)
        means = tables.basis[None, COMPONENTS:]
        if not isinstance(controls, Tensor) and all(own.min_purity == 1 for own in controls):
            return means.expand(len(controls), -1, -1)
        impurity = _table(controls, device)[:, 1, None, None]
        drifted = (impurity * tables.drifts).mul_(0.5).add_(means).clamp_(0, tables.ceiling)
        return drifted.where(impurity > 0, means)

    def rendered(self, draws: Draws) -> "ModeRender":
        return ModeRender(self, draws)

    def subset(self, kept: list[int]) -> Self:
        old = self.variation
        own = ("variance", "measures", "loadings", "trust", "counts", "odds", "gates", "maps")
        drift = old.drift[kept][:, kept]
        # What drifted towards the materials that are left out stays where it was.
        drift = drift + (old.drift[kept].sum(1) - drift.sum(1)).diag()
        first = torch.cat([old.first[: 1 + CODES], old.first[1 + CODES :][kept]])
        tables = {name: getattr(old, name)[kept] for name in own}
        brightness = torch.cat(
            [old.brightness[: COMPONENTS + 1], old.brightness[COMPONENTS + 1 :][kept]]
        )
        variation = old._replace(**tables, drift=drift, first=first, brightness=brightness)
        return replace(
            self, variation=variation, means=self.means[kept], leftover=self.leftover[kept]
        )

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return prefixed("modes", self._tensors()), {}

    @classmethod
    def restored(cls, tensors: Tensors) -> Self:
        own = under("modes", tensors)
        return cls(Variation(*(own.pop(name) for name in Variation._fields)), **own)

    def _tensors(self) -> dict[str, Tensor]:
        own = {name: getattr(self, name) for name in ("axes", "means", "leftover", "ceiling")}
        return own | self.variation._asdict()


def _table(controls: EachControls, device: torch.device) -> Tensor:
    if isinstance(controls, Tensor):
        return controls
    return on_device([Modes.row(each) for each in controls], torch.float32, device)


class _Tables(NamedTuple):
    """On one device."""

    variation: list[Tensor]
    ceiling: float
    basis: Tensor  # [COMPONENTS + R, B]
    padded_basis: Tensor
    products: Tensor  # of each two rows of the basis, over the number of bands
    drifts: Tensor  # [R, B], for each unit of impurity
    answers: Tensor  # [CODES + 3, R, COMPONENTS + R]: each material's own row, from a pixel's codes and 1
    leftover: Tensor  # [R, COMPONENTS + R]


@lru_cache(maxsize=64)
def _tables(modes: Modes, device: torch.device) -> _Tables:
    variation, materials = modes.variation, modes.materials
    loadings = variation.loadings[..., :COMPONENTS]
    # A material that varies by as much as it is bright would often be black where there is little of it.
    room = _MOST_ANSWER * modes.means.norm(dim=1) / loadings.flatten(1).norm(dim=1).clamp(min=1e-30)
    sizes = (variation.trust * room.clamp(1e-3, 1))[:, None]
    loadings = loadings * sizes[..., None]
    weights = torch.stack([variation.drift, torch.eye(materials, dtype=torch.float32)])
    answers = torch.cat(
        [pad(loadings.transpose(0, 1), (0, materials)), pad(weights, (COMPONENTS, 0))]
    )
    basis = torch.cat([modes.axes, modes.means])
    leftover = pad(modes.leftover * sizes**2, (0, materials), value=1)
    # Through `mix`, whose sums do not depend on the number of threads.
    products, drifts = mix(basis, basis.T / modes.bands), mix(variation.drift, modes.means)
    tables = basis, padded(basis), products, drifts, answers, leftover
    placed: list[Any] = [table.contiguous().to(device) for table in tables]
    return _Tables([table.to(device) for table in variation], float(modes.ceiling), *placed)


class Drawn(NamedTuple):
    rows: Tensor  # [N, H, W, COMPONENTS + R], which the basis takes to spectra
    gain: Tensor  # [N, H, W], of the noise
    codes: Tensor  # as the kernel gives them; with no scale, each material's own row


@dataclass(frozen=True, eq=False)
class ModeRender(Rendered):
    spectra: Modes

    @cached_property
    def drawn(self) -> Drawn:
        maps, scale = self.draws[:2]
        if scale is not None:
            return self._draw(maps, scale)
        # With no scale a mixture is to be plain: each material in it is drawn as a pure pixel would be.
        each = [
            self._draw(pure.expand_as(maps), None)
            for pure in torch.eye(maps.shape[-1], dtype=maps.dtype, device=maps.device)
        ]
        own, gains = (torch.stack(part, 3) for part in list(zip(*each, strict=True))[:2])
        return Drawn(mix(maps, own), mix(maps, gains[..., None])[..., 0], own)

    def power(self) -> Tensor:
        return linear_power(self.drawn.rows, self._tables.products)

    def cut(self, scenes: slice, rows: slice) -> "ModeRender":
        part = ModeRender(self.spectra, self.draws.cut(scenes, rows))
        if drawn := vars(self).get("drawn"):
            vars(part)["drawn"] = Drawn(*(each[scenes, rows] for each in drawn))
        return part

    def mixed(self, weights: Tensor, noise: Added | None = None) -> Tensor | None:
        maps = self.draws.maps
        is_own = weights.data_ptr() == maps.data_ptr() and weights.stride() == maps.stride()
        return self.cube(noise) if is_own else None

    def cube(self, noise: Added | None = None) -> Tensor:
        tables, (_, _, scenes, seed, _, rows) = self._tables, self.draws
        bounded = tables.padded_basis, self.spectra.bands, tables.ceiling
        return expand(self.drawn.rows, *bounded, *(noise or [None] * 3), scenes, seed, rows.start)

    def whole(self) -> Tensor:
        maps, bands = self.draws.maps, self.spectra.bands
        out = new_output(maps, (*maps.shape, bands))
        for part in parts_of(out.shape):
            own, shares = out[part], maps[part]
            mix(self._shared_out(part), self._tables.basis, out=own)
            confine_(own.view(-1, *own.shape[-2:]), shares.flatten(0, 2), self._tables.ceiling)
        return out

    def _draw(self, maps: Tensor, scale: Tensor | None) -> Drawn:
        _, _, scenes, seed, controls, rows = self.draws
        if isinstance(controls, Tensor) or len(controls) > 1:
            shared, own = (0.0, 0.0, 0.0), _table(controls, maps.device)
        else:
            shared, own = Modes.row(controls[0]), None
        variation = self._tables.variation
        return Drawn(*components(maps, scale, scenes, variation, seed, *shared, rows.start, own))

    def _shared_out(self, part: tuple[slice, slice]) -> Tensor:
        """Each material's row [n, h, W, R, COMPONENTS + R]: its own answer to the pixel's codes, and
        of the rest of the pixel what it is likeliest to have caused."""
        tables, maps, scale = self._tables, self.draws.maps[part], self.draws.scale
        if scale is None:
            return self.drawn.codes[part]
        own = mix(pad(self.drawn.codes[part], (0, 1), value=1), tables.answers.flatten(1))
        own = own.unflatten(-1, tables.answers.shape[1:]).mul_(scale[part][..., None])
        rest = (self.drawn.rows[part] - mix(maps, own)).div_(mix(maps * maps, tables.leftover))
        return own.add_((maps[..., None] * tables.leftover).mul_(rest[..., None, :]))

    @property
    def _tables(self) -> _Tables:
        return _tables(self.spectra, self.draws.maps.device)


def levels_before_mixing(strips: Iterable[ModeRender], mask: Tensor | None = None) -> Levels:
    """`gained_levels` of their cube, without making it. A mask [N, H, W] is for a single strip."""
    bases = []

    def pairs() -> Iterator[tuple[Tensor, Tensor]]:
        for strip in strips:
            rows, gain, _ = strip.drawn
            bases.append(strip._tables.basis)
            if mask is not None:
                usable = (mask.sum((1, 2), keepdim=True).float() / mask[0].numel()).clamp(min=1e-20)
                rows, gain = rows.nan_to_num(), (gain / usable.sqrt()).where(mask, 0)
            yield gain, rows

    squared_gain, rows = gained_levels(pairs())
    assert rows is not None
    return Levels(squared_gain, mix(rows, bases[0]))
