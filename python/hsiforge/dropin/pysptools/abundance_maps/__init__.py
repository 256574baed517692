"""Abundance maps [H, W, p] of a cube M [H, W, L] for endmembers U [p, L]."""

from collections.abc import Callable

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.dropin.pysptools import util
from hsiforge.dropin.pysptools.abundance_maps import amaps

__all__ = ["FCLS", "NNLS", "UCLS", "amaps"]


class _Mapper:
    _solve: Callable[[Values, Values], Values]
    amap: Values | None = None

    def map(
        self, M: Values, U: Values, normalize: bool = False, mask: Values | None = None
    ) -> Values:
        """Pixels outside `mask` are 0, and the maps are then float64."""
        cube, spectra = util.as_cube(M, normalize), util.normalize(U) if normalize else U
        if mask is None:
            self.amap = self._solve(cube, spectra)
        else:
            inside = np.reshape(mask, cube.shape[:2]) == 1
            self.amap = np.zeros((*inside.shape, len(U)))
            self.amap[inside] = self._solve(cube[inside], spectra)
        return self.amap


class FCLS(_Mapper):
    _solve = staticmethod(amaps.FCLS)


class NNLS(_Mapper):
    _solve = staticmethod(amaps.NNLS)


class UCLS(_Mapper):
    _solve = staticmethod(amaps.UCLS)
