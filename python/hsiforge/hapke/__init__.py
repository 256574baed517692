"""Hapke's model of light scattered by granular surfaces. docs/hapke.md has the conventions."""

from hsiforge.hapke.mixtures import areal, cross_section_fractions, intimate, mass_fractions
from hsiforge.hapke.model import albedo, reflectance
from hsiforge.hapke.parameters import LABORATORY, Geometry, Photometry

__all__ = [
    "LABORATORY",
    "Geometry",
    "Photometry",
    "albedo",
    "areal",
    "cross_section_fractions",
    "intimate",
    "mass_fractions",
    "reflectance",
]
