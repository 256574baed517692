"""Endmembers and abundances from a cube."""

from hsiforge.unmix.abundances import fcls, nnls, scls, ucls
from hsiforge.unmix.autoencoder import cnnaeu
from hsiforge.unmix.extraction import nabo, nfindr, vca
from hsiforge.unmix.factorisation import Unmixing, nmf
from hsiforge.unmix.truth import with_estimated_truth
from hsiforge.unmix.volume import sisal, spice

__all__ = [
    "Unmixing",
    "cnnaeu",
    "fcls",
    "nabo",
    "nfindr",
    "nmf",
    "nnls",
    "scls",
    "sisal",
    "spice",
    "ucls",
    "vca",
    "with_estimated_truth",
]
