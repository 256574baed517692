"""The default spectra: whole pixels are drawn, and then shared out among their materials.

csrc/math/components.h says how a pixel is drawn.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hsiforge.core import checks
from hsiforge.core.arrays import on_device
from hsiforge.core.pixel_endmembers import parts_of
from hsiforge.gan.model import TRUNCATION
from hsiforge.gan.parts import Tensors, check_tensors, prefixed, under
from hsiforge.gan.rendering import Controls, Draws, Rendered, Spectra
from hsiforge.ops.components import CODES, COMPONENTS, Variation, components
from hsiforge.ops.confine import confine_
from hsiforge.ops.expand import expand, padded
from hsiforge.ops.memory import new_output
from hsiforge.ops.mix import mix
from hsiforge.ops.render import code_mass
from hsiforge.sensor.noise import Added, Levels, gained_levels

_CPU = torch.device("cpu")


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
        height = -(-count // checks.MAX_SIDE)
        maps = torch.zeros(1, height, -(-count // max(height, 1)), self.materials)
        maps[..., material] = 1
        draws = Draws(maps, None, torch.tensor([scene]), seed, [controls], range(height))
        return self.rendered(draws).cube().view(-1, self.bands)[:count]

    def moments(self, controls: Sequence[Controls], device: torch.device) -> tuple[Tensor, Tensor]:
        return _moments(self, tuple(own[:2] for own in controls), device)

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
        variation = old._replace(**tables, drift=drift, first=first)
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


class _Tables(NamedTuple):
    """On one device."""

    variation: list[Tensor]
    basis: Tensor  # [COMPONENTS + R, B]
    padded_basis: Tensor
    answers: Tensor  # [CODES + 3, R, COMPONENTS + R]: each material's own row, from a pixel's codes and 1
    leftover: Tensor  # [R, COMPONENTS + R]
    ceiling: float


@lru_cache(maxsize=64)
def _tables(modes: Modes, device: torch.device) -> _Tables:
    variation, materials = modes.variation, modes.materials
    loadings = variation.loadings[..., :COMPONENTS] * variation.trust[:, None, None]
    weights = torch.stack([variation.drift, torch.eye(materials, dtype=torch.float32)])
    answers = torch.cat(
        [pad(loadings.transpose(0, 1), (0, materials)), pad(weights, (COMPONENTS, 0))]
    )
    basis = torch.cat([modes.axes, modes.means])
    tables = basis, padded(basis), answers, pad(modes.leftover, (0, materials), value=1)
    return _Tables(
        [table.to(device) for table in variation],
        *(table.contiguous().to(device) for table in tables),  # type: ignore[arg-type]
        ceiling=float(modes.ceiling),
    )


@lru_cache(maxsize=64)
def _moments(
    modes: Modes, controls: tuple[tuple[float, float], ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    # NumPy's own loops, because their sums depend on neither the threads nor the batch.
    means, variation = modes.means.double().numpy(), modes.variation
    drifts = np.einsum("ij,jb->ib", variation.drift.double().numpy(), means)
    loadings = variation.loadings[:, 1:, :COMPONENTS].double().numpy()
    variances = (loadings**2).sum((1, 2)) + modes.leftover.double().numpy().sum(1)
    variances = np.diag(variances * variation.trust.double().numpy() ** 2)
    spreads, impurities = np.array([(spread_of(t), 1 - p) for t, p in controls]).T[..., None, None]
    both = np.stack([means, drifts])
    (plain, crossed), (_, drifted) = np.einsum("xib,yjb->xyij", both, both)
    products = plain + impurities / 2 * (crossed + crossed.T) + impurities**2 / 3 * drifted
    products = (products + spreads**2 * variances) / modes.bands
    means = np.clip(means + impurities / 2 * drifts, 0, float(modes.ceiling))
    return on_device(means, torch.float32, device), on_device(products, torch.float32, device)


class Drawn(NamedTuple):
    rows: Tensor  # [N, H, W, COMPONENTS + R], which the basis takes to spectra
    gain: Tensor  # [N, H, W], of the noise
    codes: Tensor


@dataclass(frozen=True, eq=False)
class ModeRender(Rendered):
    spectra: Modes

    @cached_property
    def drawn(self) -> Drawn:
        maps, scale, scenes, seed, controls, rows = self.draws
        table = [(spread_of(each[0]), 1 - each[1], each[2]) for each in controls]
        own = on_device(table, torch.float32, maps.device) if len(table) > 1 else None
        variation = self._tables.variation
        return Drawn(*components(maps, scale, scenes, variation, seed, *table[0], rows.start, own))

    def cut(self, scenes: slice, rows: slice) -> "ModeRender":
        return ModeRender(self.spectra, self.draws.cut(scenes, rows))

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

    def _shared_out(self, part: tuple[slice, slice]) -> Tensor:
        """Each material's row [n, h, W, R, COMPONENTS + R]: its own answer to the pixel's codes, and
        of the rest of the pixel what it is likeliest to have caused."""
        tables, maps, scale = self._tables, self.draws.maps[part], self.draws.scale
        own = mix(pad(self.drawn.codes[part], (0, 1), value=1), tables.answers.flatten(1))
        own = own.unflatten(-1, tables.answers.shape[1:])
        if scale is not None:
            own *= scale[part][..., None]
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
                usable = (mask.sum((1, 2), keepdim=True) / mask[0].numel()).clamp(min=1e-20)
                rows, gain = rows.nan_to_num(), (gain / usable.sqrt()).where(mask, 0)
            yield gain, rows

    squared_gain, rows = gained_levels(pairs())
    return Levels(squared_gain, mix(rows, bases[0]))
