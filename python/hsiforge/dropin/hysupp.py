"""HySUPP's plug-ins. Name one by its path, such as `hsiforge.dropin.hysupp.VCA`.

Data are Y [L, N], endmembers E [L, p] and abundances A [p, N], as float64 NumPy arrays.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hsiforge import unmix
from hsiforge.core.arrays import Values


class _PlugIn:
    """`settings` go to the function in `hsiforge.unmix`. `time` holds the last call's seconds."""

    _function: Callable[..., Any]

    def __init__(self, **settings: Any) -> None:
        self.settings, self.time = settings, 0.0

    def __repr__(self) -> str:
        return type(self).__name__

    def _call(self, *arguments: Any, **defaults: Any) -> Any:
        started = time.perf_counter()
        result = self._function(*arguments, **(defaults | self.settings))
        self.time = time.perf_counter() - started
        return result


def _transposed(values: Values) -> Values:
    return np.asarray(values, np.float64).T


class FCLS(_PlugIn):
    _function = staticmethod(unmix.fcls)

    def compute_abundances(self, Y: Values, E: Values, *args: Any, **kwargs: Any) -> Values:
        return _transposed(self._call(_transposed(Y), _transposed(E)))


class _Extractor(_PlugIn):
    def extract_endmembers(
        self, Y: Values, p: int, seed: int = 0, snr_input: float = 0, *args: Any, **kwargs: Any
    ) -> Values:
        """`snr_input` is not used: the noise is always estimated."""
        return _transposed(self._call(_transposed(Y), p, seed=seed))


class VCA(_Extractor):
    _function = staticmethod(unmix.vca)


class SISAL(_Extractor):
    _function = staticmethod(unmix.sisal)


class NFINDR(_Extractor):
    _function = staticmethod(unmix.nfindr)


class NABO(_Extractor):
    _function = staticmethod(unmix.nabo)


class SPICE(_Extractor):
    _function = staticmethod(unmix.spice)


class _Blind(_PlugIn):
    def compute_endmembers_and_abundances(
        self, Y: Values, p: int, *args: Any, **kwargs: Any
    ) -> tuple[Values, Values]:
        """The image's `H` and `W` follow `p`, by position or by name."""
        sizes = dict(zip("HW", args, strict=False)) | kwargs
        cube = _transposed(Y)
        if "H" in sizes and "W" in sizes:
            cube = cube.reshape(int(sizes["H"]), int(sizes["W"]), -1)
        endmembers, abundances = self._call(cube, p, seed=kwargs.get("seed", 0))
        return _transposed(endmembers), _transposed(abundances.reshape(-1, p))


class NMF(_Blind):
    _function = staticmethod(unmix.nmf)


class CNNAEU(_Blind):
    _function = staticmethod(unmix.cnnaeu)
