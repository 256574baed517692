"""Endmembers and abundances from a cube."""

from hsiforge.unmix.abundances import fcls, nnls, scls
from hsiforge.unmix.blind import with_estimated_truth
from hsiforge.unmix.extraction import vca

__all__ = ["fcls", "nnls", "scls", "vca", "with_estimated_truth"]
