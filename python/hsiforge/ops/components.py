"""Draws how each pixel departs from its mixture of mean spectra; csrc/math/components.h has the formula."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.ops import native
from hsiforge.ops.memory import new_output
from hsiforge.ops.registration import define

CODES = 4
LATTICES = 5
HIDDEN = 32
CONTEXT = 8
TAIL = 24
COMPONENTS = 31  # and then the logarithm of the noise's gain
MOST_MODES = 32
MOST_DIMMING = 0.95  # of the weighted brightness of a pixel's materials


class Variation(NamedTuple):
    """The tables that the kernel reads. `shapes` has their shapes, and the header their meaning."""

    steps: Tensor
    variance: Tensor
    first: Tensor
    second: Tensor
    third: Tensor
    measures: Tensor
    loadings: Tensor
    trust: Tensor
    drift: Tensor
    brightness: Tensor
    counts: Tensor
    odds: Tensor
    gates: Tensor
    maps: Tensor

    @staticmethod
    def shapes(materials: int, modes: int) -> dict[str, tuple[int, ...]]:
        return {
            "steps": (LATTICES, 4),
            "variance": (materials, LATTICES, CODES),
            "first": (1 + CODES + materials, HIDDEN),
            "second": (1 + HIDDEN, HIDDEN),
            "third": (1 + HIDDEN, 2 * CODES),
            "measures": (materials, CONTEXT - CODES),
            "loadings": (materials, 1 + CODES, COMPONENTS + 1),
            "trust": (materials,),
            "drift": (materials, materials),
            "brightness": (COMPONENTS + 1 + materials,),
            "counts": (materials,),
            "odds": (materials, modes),
            "gates": (materials, modes, 1 + CONTEXT, CONTEXT),
            "maps": (materials, modes, 1 + CONTEXT + TAIL, COMPONENTS + 1),
        }

    def checked(self) -> tuple[int, int]:
        """The number of materials, and the most modes that one has."""
        checks.shape("odds", self.odds, "materials", "modes")
        materials = checks.integer(
            "the number of materials", len(self.odds), 1, checks.MAX_MATERIALS
        )
        modes = checks.integer("the number of modes", self.odds.shape[1], 1, MOST_MODES)
        for (name, shape), table in zip(self.shapes(materials, modes).items(), self, strict=True):
            dtype = torch.int64 if name == "counts" else torch.float32
            native.check_optional(name, table, dtype, *shape)
        return materials, modes


def _shapes(
    abundances: Tensor,
    scale: Tensor | None,
    scenes: Tensor,
    tables: Sequence[Tensor],
    seed: int,
    spread: float,
    impurity: float,
    texture: float,
    first_row: int = 0,
    controls: Tensor | None = None,
) -> list[list[int]]:
    if len(tables) != len(Variation._fields):
        raise ValueError(f"tables must be {', '.join(Variation._fields)}")
    materials = Variation(*tables).checked()[0]
    native.check_optional(
        "abundances", abundances, torch.float32, "scenes", "height", "width", materials
    )
    count, height, width, _ = abundances.shape
    checks.integer("height", height, 0, checks.MAX_SIDE)
    checks.integer("width", width, 0, checks.MAX_SIDE)
    native.check_scenes(scenes, count, seed)
    native.check_optional("scale", scale, torch.float32, *abundances.shape)
    native.check_optional("controls", controls, torch.float32, count, 3)
    checks.number("spread", spread, 0)
    checks.number("impurity", impurity, 0, 1)
    checks.number("texture", texture, 0)
    image = [count, height, width]
    return [[*image, COMPONENTS + materials], image, [*image, CODES + 2]]


def _run(
    abundances: Tensor,
    scale: Tensor | None,
    scenes: Tensor,
    tables: Sequence[Tensor],
    seed: int,
    spread: float,
    impurity: float,
    texture: float,
    first_row: int = 0,
    controls: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    shapes = _shapes(
        abundances, scale, scenes, tables, seed, spread, impurity, texture, first_row, controls
    )
    rows, gain, codes = (new_output(abundances, shape) for shape in shapes)
    count, height, width, materials = abundances.shape
    if gain.numel():
        model = Variation(*(table.contiguous() for table in tables))
        native.launch(
            "components",
            abundances=abundances.contiguous(),
            scale=native.contiguous(scale),
            scenes=scenes.contiguous(),
            rows=rows,
            gain=gain,
            codes=codes,
            count=count,
            pixels=height * width,
            width=width,
            origin=native.origin_of(first_row, width, noisy=False),
            seed=seed,
            spread=spread,
            impurity=impurity,
            texture=texture,
            controls=native.contiguous(controls),
            materials=materials,
            modes=model.odds.shape[1],
            **model._asdict(),
        )
    return rows, gain, codes


def _fake(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(arguments[0].new_empty(shape) for shape in _shapes(*arguments))


# Gives, for each pixel of abundances [N, H, W, R]: its components and then the weights of the mean
# spectra; the gain of its noise; and the factors of the loadings and then its impurity.
# `controls` give each scene its own spread, impurity and texture.
components = define(
    "components(Tensor abundances, Tensor? scale, Tensor scenes, Tensor[] tables, SymInt seed, "
    "float spread, float impurity, float texture, SymInt first_row=0, Tensor? controls=None) "
    "-> (Tensor, Tensor, Tensor)",
    _run,
    _fake,
)
