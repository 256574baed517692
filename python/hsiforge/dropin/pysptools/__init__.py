"""pysptools' `abundance_maps` (FCLS, NNLS, UCLS) and `eea.NFINDR`, without their plots."""

from hsiforge.dropin.pysptools import abundance_maps, eea

__all__ = ["abundance_maps", "eea"]
