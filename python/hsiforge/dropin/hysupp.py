"""HySUPP's plug-ins. Name one by its path, such as `hsiforge.dropin.hysupp.VCA`.

Data are Y [L, N], endmembers E [L, p], a dictionary D [L, M] and abundances A [p or M, N], as float64
NumPy arrays. A constructor gets every key of the model's configuration, and a call gets H, W and p.
"""

import inspect
import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from hsiforge import unmix
from hsiforge.core.arrays import Values


class _PlugIn:
    """`settings` are HySUPP's for the method, or those of the function in `hsiforge.unmix`. `time`
    holds the last call's seconds."""

    _function: Callable[..., Any]
    _renamed: ClassVar[Mapping[str, str]] = {}
    _fixed: ClassVar[Mapping[str, Any]] = {}  # settings of which only one value is implemented
    _unused: tuple[str, ...] = ()  # those of a solver that is not used here

    def __init__(self, **settings: Any) -> None:
        self.settings, self.time = dict[str, Any](), 0.0
        known = list(inspect.signature(self._function).parameters)[2:]
        for key, value in settings.items():
            if key in self._fixed:
                if value != self._fixed[key]:
                    raise ValueError(f"{self} takes only {key}={self._fixed[key]}, not {value}")
            elif key in self._renamed or key in known:
                self.settings[self._renamed.get(key, key)] = value
            elif key not in ("mode", "verbose", "root_matlab", *self._unused):
                listed = ", ".join([*self._renamed, *known])
                raise ValueError(f"{self} has no setting {key!r}; it has {listed}")

    def __repr__(self) -> str:
        return type(self).__name__

    def _call(self, *arguments: Any, **defaults: Any) -> Any:
        started = time.perf_counter()
        result = self._function(*arguments, **(defaults | self.settings))
        self.time = time.perf_counter() - started
        return result


def _transposed(values: Values) -> Values:
    return np.asarray(values, np.float64).T


def _cube(Y: Values, sizes: Mapping[str, Any]) -> Values:
    """[H, W, L], or [N, L] if the image's size is not given."""
    spectra = _transposed(Y)
    if "H" not in sizes or "W" not in sizes:
        return spectra
    return spectra.reshape(int(sizes["H"]), int(sizes["W"]), spectra.shape[1])


def _flat(abundances: Values) -> Values:
    return _transposed(abundances.reshape(-1, abundances.shape[-1]))


class _Solver(_PlugIn):
    """For the modes supervised and semi."""

    def compute_abundances(self, Y: Values, E: Values, *args: Any, **kwargs: Any) -> Values:
        found = self._call(_cube(Y, kwargs), _transposed(E))
        return _flat(found.abundances if isinstance(found, unmix.Unmixing) else found)


class FCLS(_Solver):
    _function = staticmethod(unmix.fcls)


class SCLS(_Solver):
    _function = staticmethod(unmix.scls)


class SUnSAL(_Solver):
    _function = staticmethod(unmix.sunsal)
    _renamed: ClassVar = {"lambd": "sparsity", "addone": "sum_to_one"}
    _fixed: ClassVar = {"positivity": True}
    _unused = "AL_iters", "tol", "x0"


class SUnSALTV(_Solver):
    _function = staticmethod(unmix.sunsal_tv)
    _renamed: ClassVar = {"lambd": "sparsity", "lambd_tv": "smoothness"}


class MESMA(_Solver):
    """HySUPP's dictionaries have no classes, so each spectrum is its own."""

    @staticmethod
    def _function(cube: Values, atoms: Values, max_materials: int = 3, shade: bool = False) -> Any:
        return unmix.mesma(cube, atoms, range(len(atoms)), max_materials=max_materials, shade=shade)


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
        cube = _cube(Y, dict(zip("HW", args, strict=False)) | kwargs)
        endmembers, abundances = self._unmixed(cube, p, kwargs.get("seed", 0))
        return _transposed(endmembers), _flat(abundances)

    def _unmixed(self, cube: Values, materials: int, seed: int) -> unmix.Unmixing[Any]:
        return self._call(cube, materials, seed=seed)


class NMF(_Blind):
    _function = staticmethod(unmix.nmf)


class CNNAEU(_Blind):
    _function = staticmethod(unmix.cnnaeu)
    _renamed: ClassVar = {"scale": "sharpness", "lr": "rate", "batch_size": "batch"}


class _Varying(_Solver, _Blind):
    """In the mode blind, it starts from VCA's endmembers."""

    def _unmixed(self, cube: Values, materials: int, seed: int) -> unmix.Unmixing[Any]:
        return self._call(cube, unmix.vca(cube, materials, seed))


class ELMM(_Varying):
    _function = staticmethod(unmix.elmm)
    _renamed: ClassVar = {
        "lambda_s": "tightness",
        "lambda_a": "smoothness",
        "lambda_psi": "scale_smoothness",
        "maxiter_anls": "iterations",
        "eps_a": "tolerance",
    }
    _fixed: ClassVar = {"norm": "1,1"}
    _unused = "maxiter_admm", "eps_s", "eps_psi", "eps_admm_abs", "eps_admm_rel"


class PLMM(_Varying):
    _function = staticmethod(unmix.plmm)
