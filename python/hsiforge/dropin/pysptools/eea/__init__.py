"""Endmember extraction from a cube M [H, W, L]."""

import numpy as np

from hsiforge.core.arrays import Values
from hsiforge.dropin.pysptools import util
from hsiforge.dropin.pysptools.eea import nfindr

__all__ = ["NFINDR", "nfindr"]


class NFINDR:
    E: Values | None = None
    Et: Values | None = None
    idx3D: list[tuple[int, int]] | None = None
    it: int | None = None

    def extract(
        self,
        M: Values,
        q: int,
        transform: Values | None = None,
        maxit: int | None = None,
        normalize: bool = False,
        ATGP_init: bool = False,
        mask: Values | None = None,
    ) -> Values:
        cube = util.as_cube(M, normalize)
        places = np.arange(cube.shape[0] * cube.shape[1])
        kept = slice(None) if mask is None else np.reshape(mask, len(places)) == 1
        pixels = cube.reshape(len(places), -1)[kept]
        scores = None if transform is None else transform.reshape(len(places), -1)[kept]
        self.E, self.Et, rows, self.it = nfindr.NFINDR(pixels, q, scores, maxit, ATGP_init)
        self.idx3D = [divmod(at, cube.shape[1])[::-1] for at in places[kept][rows].tolist()]
        return self.E

    def get_idx(self) -> list[tuple[int, int]] | None:
        """Each endmember's column and row in the cube, with a mask too."""
        return self.idx3D

    def get_iterations(self) -> int | None:
        return self.it

    def get_endmembers_transform(self) -> Values | None:
        return self.Et
