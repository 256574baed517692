"""Geometry and photometry: numbers, or arrays with a value for each pixel or each band."""

import logging
import math
import numbers
from dataclasses import dataclass
from typing import Any

import torch

from hsiforge.core import checks
from hsiforge.core.arrays import Array, ArrayLike, as_floats, as_tensor, in_kind
from hsiforge.core.kinds import answers_in_kind
from hsiforge.ops.hapke_terms import PHASE_FUNCTIONS

_log = logging.getLogger("hsiforge")

PHOTOMETRY = ("b", "c", "h", "b0", "roughness", "porosity", "bc0", "hc")
FORM_2012 = "double-hg-2012"
# The width that each opposition effect's height needs.
WIDTHS = {"b0": "h", "bc0": "hc"}

_PHASE_SLACK = 0.5  # degrees by which measured angles may fail to form a triangle
_FROM_0 = (0.0, math.inf)
_LIMITS = dict.fromkeys(PHOTOMETRY, _FROM_0) | {"roughness": (0, 90), "porosity": (1, math.inf)}
_PHASE_LIMITS: dict[str, dict[str, tuple[float, float]]] = {
    "double-hg": {"b": (0, 1), "c": (0, 1)},
    FORM_2012: {"b": (0, 1), "c": (-1, 2.5)},
    "hg": {"b": (-1, 1), "c": (0, 0)},
    "legendre": {"b": (-3, 3), "c": (-5, 5)},
}
_HINTS = {
    (
        "c",
        "double-hg",
    ): f"a c in Hapke's convention of 2012 needs the phase function {FORM_2012!r}, "
    "as Photometry.from_hapke_2012 sets it",
    ("c", "hg"): "the phase function 'hg' has only b",
    **{
        ("porosity", each): "it is Hapke's factor K, which hapke.porosity_factor gives"
        for each in PHASE_FUNCTIONS
    },
}


@dataclass(frozen=True, eq=False)
class PerBand:
    """A parameter that differs by band, as `per_band` marks it."""

    values: ArrayLike
    """[B], or [..., B] if it differs by pixel too."""


type Parameter = ArrayLike | PerBand


def per_band(values: ArrayLike) -> PerBand:
    """Marks `values` [B], or [..., B] for each pixel, as a parameter of `Photometry` that differs
    by band. Without it, an array's last axis is one of pixels."""
    if as_tensor("values", values).ndim == 0:
        raise ValueError("per_band takes values [..., bands], not one number")
    return PerBand(values)


@answers_in_kind
def porosity_factor(filling_factor: ArrayLike) -> Array:
    """Hapke's (2008) factor K, the `porosity` of `Photometry`, for grains that fill those parts
    [...] of the volume. It is 1 at 0, and has no value (NaN) from 0.752 on."""
    (filled,) = as_floats(filling_factor=filling_factor)
    covered = 1.209 * filled.where(filled != 0, 0.5) ** (2 / 3)
    factor = (-torch.log1p(-covered) / covered).where(covered < 1, torch.nan)
    return in_kind(factor.where(filled != 0, 1), filling_factor)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Angles in degrees, as numbers or maps [...]. Where the Sun or the viewer is 90° or more from
    the normal, results are NaN."""

    incidence: ArrayLike = 30.0
    """Of the Sun, from the surface's normal."""
    emergence: ArrayLike = 0.0
    """Of the viewer, from that normal."""
    azimuth: ArrayLike = 0.0
    """Between their planes; 0 on the Sun's side."""

    def __post_init__(self) -> None:
        for name, value in ("incidence", self.incidence), ("emergence", self.emergence):
            if isinstance(value, numbers.Real) and value < 0:
                raise ValueError(f"{name} must not be negative; turn the azimuth by 180 instead")

    def values(self) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """The three angles, in that order."""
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


@dataclass(frozen=True, eq=False, init=False)
class Photometry:
    """How grains scatter; by default isotropically, on a smooth surface.

    Each parameter is a number, an array with a value for each pixel, or `per_band(values)`. A
    number out of range raises; in an array it makes that pixel or band NaN.
    """

    b: Parameter
    """The phase function's first parameter. In the double Henyey-Greenstein ones, how narrow the
    lobes are, in [0, 1); in "hg" the asymmetry, in (-1, 1), negative for backward scattering."""
    c: Parameter
    """Its second. In "double-hg" the backward lobe's weight, in [0, 1]; in "double-hg-2012" twice
    that less 1, in [-1, 2.5]. By default the lobes are equal."""
    h: Parameter
    """The width of the opposition effect of hidden shadows."""
    b0: Parameter
    """Its height. It needs `h`."""
    roughness: Parameter
    """The mean slope, in degrees."""
    porosity: Parameter
    """Hapke's factor K, 1 or more; see `porosity_factor`."""
    bc0: Parameter
    """The height of the opposition effect of coherent backscatter. It needs `hc`."""
    hc: Parameter
    """Its width."""
    phase_function: str
    """One of "double-hg", "double-hg-2012", "hg", and "legendre", which is
    1 + b cos g + c (1.5 cos² g - 0.5)."""

    def __init__(
        self,
        b: Parameter = 0.0,
        c: Parameter | None = None,
        h: Parameter | None = None,
        b0: Parameter = 0.0,
        roughness: Parameter = 0.0,
        porosity: Parameter = 1.0,
        bc0: Parameter = 0.0,
        hc: Parameter | None = None,
        phase_function: str = "double-hg",
    ) -> None:
        checks.one_of("phase_function", phase_function, PHASE_FUNCTIONS)
        given = dict(zip(PHOTOMETRY, (b, c, h, b0, roughness, porosity, bc0, hc), strict=True))
        for name, value in given.items():
            if isinstance(value, numbers.Real):
                check_number(name, float(value), phase_function)
        for height, width in WIDTHS.items():
            _check_width(height, given[height], width, given[width])
        defaults = usual_values(phase_function)
        for name, value in given.items():
            object.__setattr__(self, name, defaults[name] if value is None else value)
        object.__setattr__(self, "phase_function", phase_function)

    @classmethod
    def from_hapke_2012(
        cls,
        b: Parameter = 0.0,
        c: Parameter = 0.0,
        bs0: Parameter = 0.0,
        hs: Parameter | None = None,
        roughness: Parameter = 0.0,
        porosity: Parameter = 1.0,
        bc0: Parameter = 0.0,
        hc: Parameter | None = None,
    ) -> "Photometry":
        """From parameters as Hapke (2012) defines them and lunar ones are published: `c` is 0 for
        equal lobes and may pass 1, and `bs0` and `hs` are `b0` and `h`. The H function that goes
        with them, unless another is asked for, is that of 2002."""
        if hs is None:
            _check_width("bs0", bs0, "hs", None)
        return cls(b, c, hs, bs0, roughness, porosity, bc0, hc, FORM_2012)

    def values(self) -> tuple[Parameter, ...]:
        """The eight parameters, in the order of the constructor."""
        return tuple(getattr(self, name) for name in PHOTOMETRY)


def usual_values(phase_function: str) -> dict[str, float]:
    """Those of isotropic grains on a smooth surface."""
    even = 0.5 if phase_function == "double-hg" else 0.0
    return dict.fromkeys(PHOTOMETRY, 0.0) | {"c": even, "porosity": 1.0}


def usual_h_function(phase_function: str) -> str:
    return "2002" if phase_function == FORM_2012 else "1981"


def limits_of(name: str, phase_function: str) -> tuple[float, float]:
    """Only c may reach the upper one, and b no negative one."""
    return _PHASE_LIMITS[phase_function].get(name) or _LIMITS[name]


def check_number(name: str, value: float, phase_function: str) -> None:
    low, high = limits_of(name, phase_function)
    try:
        checks.number(name, value, low, high)
    except ValueError as error:
        hint = _HINTS.get((name, phase_function))
        raise ValueError(f"{error}; {hint}" if hint else str(error)) from None
    if name != "c" and abs(value) == high:
        raise ValueError(f"{name} must be {'below' if value > 0 else 'above'} {value:g}")


def _check_width(name: str, height: Any, width_name: str, width: object) -> None:
    if isinstance(height, numbers.Real) and height == 0:
        return
    if width is None:
        raise ValueError(
            f"{name} does nothing without {width_name}, the width of its opposition effect; give both"
        )
    if isinstance(width, numbers.Real) and width == 0 and isinstance(height, numbers.Real):
        _log.warning("%s does nothing while %s, its width, is 0", name, width_name)


LABORATORY = Geometry(incidence=30.0, emergence=0.0, azimuth=0.0)
"""The geometry at which most libraries are measured, and to which images are usually corrected."""
ISOTROPIC = Photometry()
