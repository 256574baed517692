"""Hapke's model of light scattered by granular surfaces. docs/hapke.md introduces it."""

from hsiforge.hapke.fitting import PhotometryFit, fit_photometry
from hsiforge.hapke.fractions import calibrate, cross_section_fractions, mass_fractions
from hsiforge.hapke.grain_size import absorption_index, resized, slab_albedo, slab_grain_size
from hsiforge.hapke.mineralogy import Minerals, minerals
from hsiforge.hapke.mixtures import areal, intimate
from hsiforge.hapke.model import albedo, corrected, reflectance
from hsiforge.hapke.parameters import (
    LABORATORY,
    Geometry,
    PerBand,
    Photometry,
    per_band,
    porosity_factor,
)

__all__ = [
    "LABORATORY",
    "Geometry",
    "Minerals",
    "PerBand",
    "Photometry",
    "PhotometryFit",
    "absorption_index",
    "albedo",
    "areal",
    "calibrate",
    "corrected",
    "cross_section_fractions",
    "fit_photometry",
    "intimate",
    "mass_fractions",
    "minerals",
    "per_band",
    "porosity_factor",
    "reflectance",
    "resized",
    "slab_albedo",
    "slab_grain_size",
]
