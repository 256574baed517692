"""What the model takes from geometry and photometry, held ready to convert values with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.arrays import as_tensor
from hsiforge.hapke.parameters import usual_h_function, usual_values
from hsiforge.ops import hapke, hapke_terms
from hsiforge.ops.hapke_terms import GRAINS, GRAINS_LATER, PARAMETERS, PHASE_FUNCTIONS, TERMS
from hsiforge.ops.memory import new_output

H_FUNCTIONS = ("1981", "1993", "2002")

_USUAL = [
    [usual_values(each).get(name, 0.0) for name in PARAMETERS]
    for each in (*PHASE_FUNCTIONS, PHASE_FUNCTIONS[0])  # the last for GRAINS_LATER
]


class Variant(NamedTuple):
    """Which of the model's forms, as the kernels take it."""

    year: int = 1981
    phase: int = 0
    radiance: bool = False

    @classmethod
    def of(cls, phase_function: str, h_function: object, radiance_factor: bool) -> "Variant":
        chosen = usual_h_function(phase_function) if h_function is None else str(h_function)
        year = int(checks.one_of("h_function", chosen, H_FUNCTIONS))
        return cls(year, PHASE_FUNCTIONS.index(phase_function), bool(radiance_factor))

    def without_grains(self) -> "Variant":
        return self._replace(phase=GRAINS_LATER)


class BandGrains(NamedTuple):
    """The parameters in GRAINS, where they differ by band."""

    table: Tensor  # [GRAINS, B]
    phase: int
    coherent: bool  # whether bc0 may be other than 0

    @classmethod
    def of(cls, parameters: Mapping[str, Any], phase: int, like: Tensor) -> "BandGrains":
        """From numbers and tensors [B], for values like [..., B]."""
        table = like.new_empty(len(GRAINS), like.shape[-1])
        for at, name in enumerate(GRAINS):
            table[at] = parameters[name]
        bc0 = parameters["bc0"]
        return cls(table, phase, isinstance(bc0, Tensor) or bc0 != 0)


@dataclass(frozen=True, eq=False)
class Terms:
    values: Tensor  # [TERMS, *pixels]; with `grains`, those of `Variant.without_grains`
    year: int
    grains: BandGrains | None = None

    def convert(
        self, values: Tensor, inverse: bool = False, clip: bool = False, out: Tensor | None = None
    ) -> Tensor:
        """Albedos [..., B] to reflectances, or back. With `grains` there is no gradient."""
        values = spread_over(values, self.values)
        arguments = values, self.values, self.year, inverse, clip
        if self.grains is not None:
            out = output_like(values, values.shape) if out is None else out
            hapke.hapke_by_band(*arguments, *self.grains, out)
        elif out is None:
            return hapke.hapke(*arguments)
        else:
            hapke.hapke_out(*arguments, out)
        return out

    def for_each_material(self) -> "Terms":
        """For values [..., R, B]."""
        return replace(self, values=self.values[..., None])

    def cut(self, scenes: slice, rows: slice) -> "Terms":
        return replace(self, values=self.values[:, scenes, rows])


def terms_for(values: Tensor, parameters: Mapping[str, Any], variant: Variant) -> Tensor:
    """The terms [TERMS, ...] for values [..., B], with at least as many axes, in their precision.

    Parameters are numbers or maps. Those left out are 0°, or those of isotropic grains.
    """
    maps: dict[str, Tensor] = {}
    constants = list(_USUAL[variant.phase])
    for at, name in enumerate(PARAMETERS):
        if isinstance(value := parameters.get(name), int | float):
            constants[at] = float(value)
        elif value is not None:
            maps[name] = as_tensor(name, value).to(values)
    pixels = values.shape[:-1]
    if any(tensor.shape != pixels for tensor in maps.values()):
        check_maps({name: tensor.shape for name, tensor in maps.items()}, pixels)
        maps = dict(zip(maps, torch.broadcast_tensors(*maps.values()), strict=True))
    like = torch.empty(0, dtype=values.dtype, device=values.device)
    terms = hapke_terms.terms(like, *map(maps.get, PARAMETERS), constants, *variant)
    missing = values.ndim - terms.ndim
    return terms.view(TERMS, *[1] * missing, *terms.shape[1:]) if missing > 0 else terms


def output_like(values: Tensor, shape: Sequence[int]) -> Tensor:
    """The pool of outputs cannot be traced."""
    return values.new_empty(shape) if torch.compiler.is_compiling() else new_output(values, shape)


def check_maps(shapes: Mapping[str, Sequence[int]], pixels: Sequence[int]) -> None:
    for name, shape in shapes.items():
        # More axes than the pixels have would turn a map [H, W, 1] into a cube of cubes.
        if (pixels and len(shape) > len(pixels)) or not _broadcastable(shape, pixels):
            raise ValueError(
                f"{name} {list(shape)} does not fit the pixel axes {list(pixels)}; the values' last "
                "axis is bands, and photometry that varies by band is given as hapke.per_band(values)"
            )
    if not all(_broadcastable(one, other) for one in shapes.values() for other in shapes.values()):
        listed = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise ValueError(f"the parameters' shapes do not fit each other: {listed}")


def spread_over(values: Tensor, terms: Tensor) -> Tensor:
    """The values, repeated along the axes where only the terms vary."""
    if terms.shape[1:] == values.shape[:-1]:
        return values
    return values.expand(*broadcast(values.shape[:-1], terms.shape[1:]), values.shape[-1])


def broadcast(*shapes: Sequence[int]) -> list[int]:
    """Of shapes that are known to fit; torch's own function imports sympy."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            result[axis] = shape[axis] if result[axis] == 1 else result[axis]
    return result


def _broadcastable(first: Sequence[int], second: Sequence[int]) -> bool:
    return all(a == b or a == 1 or b == 1 for a, b in zip(first[::-1], second[::-1], strict=False))
