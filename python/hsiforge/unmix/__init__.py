"""Endmembers and abundances from a cube."""

from hsiforge.unmix.abundances import fcls, nnls, scls, ucls
from hsiforge.unmix.autoencoder import cnnaeu
from hsiforge.unmix.classes import by_class
from hsiforge.unmix.extraction import nabo, nfindr, vca
from hsiforge.unmix.factorisation import nmf
from hsiforge.unmix.image_bundles import Bundles, bundles
from hsiforge.unmix.iterated import spice
from hsiforge.unmix.model_search import mesma
from hsiforge.unmix.result import Unmixing
from hsiforge.unmix.sparse import sunsal, sunsal_tv
from hsiforge.unmix.truth import with_estimated_truth
from hsiforge.unmix.variability import elmm, plmm
from hsiforge.unmix.volume import sisal

__all__ = [
    "Bundles",
    "Unmixing",
    "bundles",
    "by_class",
    "cnnaeu",
    "elmm",
    "fcls",
    "mesma",
    "nabo",
    "nfindr",
    "nmf",
    "nnls",
    "plmm",
    "scls",
    "sisal",
    "spice",
    "sunsal",
    "sunsal_tv",
    "ucls",
    "vca",
    "with_estimated_truth",
]
