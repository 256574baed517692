"""Geometry and photometry: numbers, or arrays with a value for each pixel."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

import torch

from hsiforge.core import checks
from hsiforge.core.arrays import ArrayLike, as_floats, in_kind

_PHASE_SLACK = 0.5  # degrees by which measured angles may fail to form a triangle


@dataclass(frozen=True, eq=False)
class Geometry:
    """Angles in degrees: of the Sun and the viewer from the surface normal, and between their
    planes, 0 on the Sun's side. Where either is 90° or more from the normal, results are NaN."""

    incidence: ArrayLike = 30.0
    emergence: ArrayLike = 0.0
    azimuth: ArrayLike = 0.0

    def __post_init__(self) -> None:
        for name, value in ("incidence", self.incidence), ("emergence", self.emergence):
            if isinstance(value, numbers.Real) and value < 0:
                raise ValueError(f"{name} must not be negative; turn the azimuth by 180 instead")

    def values(self) -> tuple[Any, Any, Any]:
        return self.incidence, self.emergence, self.azimuth

    @classmethod
    def from_phase(cls, incidence: ArrayLike, emergence: ArrayLike, phase: ArrayLike) -> "Geometry":
        """From the phase angle. The azimuth is NaN where no geometry has the three angles."""
        given = as_floats(incidence=incidence, emergence=emergence, phase=phase)
        i, e, g = (angle.double().deg2rad() for angle in given)
        # sin²(ψ/2) and cos²(ψ/2), both times sin i sin e: precise at both ends, and 0/0 gives 0.
        sine = ((g + i - e) / 2).sin() * ((g - i + e) / 2).sin()
        cosine = ((i + e + g) / 2).sin() * ((i + e - g) / 2).sin()
        azimuth = 2 * torch.atan2(sine.clamp(min=0).sqrt(), cosine.clamp(min=0).sqrt())
        slack = math.radians(_PHASE_SLACK)
        possible = (g >= (i - e).abs() - slack) & (g <= i + e + slack)
        azimuth = azimuth.rad2deg().where(possible, torch.nan).to(given[0].dtype)
        return cls(incidence, emergence, in_kind(azimuth, incidence, emergence, phase))


@dataclass(frozen=True, eq=False)
class Photometry:
    """How grains scatter; by default isotropically, on a smooth surface.

    `b` in [0, 1) narrows the two lobes of the phase function and `c` in [0, 1] weighs the backward
    one. `h` and `b0` are the width and height of the opposition effect. `roughness` is the mean
    slope in degrees. A number out of range raises; in an array it makes that pixel NaN.
    """

    b: ArrayLike = 0.0
    c: ArrayLike = 0.5
    h: ArrayLike = 0.0
    b0: ArrayLike = 0.0
    roughness: ArrayLike = 0.0

    def __post_init__(self) -> None:
        for (name, limit), value in zip(_LIMITS, self.values(), strict=True):
            if isinstance(value, numbers.Real):
                checks.number(name, value, 0, limit)
                if value == limit and name != "c":
                    raise ValueError(f"{name} must be below {limit:g}")

    def values(self) -> tuple[Any, Any, Any, Any, Any]:
        return self.b, self.c, self.h, self.b0, self.roughness


_LIMITS = (("b", 1), ("c", 1), ("h", math.inf), ("b0", math.inf), ("roughness", 90))

LABORATORY = Geometry(incidence=30.0, emergence=0.0, azimuth=0.0)
ISOTROPIC = Photometry()
