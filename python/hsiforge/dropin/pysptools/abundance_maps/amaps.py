"""Abundances [N, p] of pixels M [N, L] for endmembers U [p, L]."""

import numpy as np

from hsiforge import unmix
from hsiforge.core.arrays import Values


def FCLS(M: Values, U: Values) -> Values:
    return unmix.fcls(M, U).astype(np.float32, copy=False)


def NNLS(M: Values, U: Values) -> Values:
    """The true minimum. pysptools fits the normal equations instead, which differs where an
    abundance is 0."""
    return unmix.nnls(M, U).astype(np.float32, copy=False)


def UCLS(M: Values, U: Values) -> Values:
    return unmix.ucls(M, U)
