"""A stand-in truth for a real scene that has none."""

import torch

from hsiforge import runtime
from hsiforge.core import checks
from hsiforge.core.scene import Scene
from hsiforge.unmix.abundances import fcls
from hsiforge.unmix.extraction import vca

_STARTS = 8
_ROUNDS = 3
_PUREST = 0.1  # of a material's even share of the pixels
_MOST_PIXELS = 50_000


@runtime.isolated
def with_estimated_truth(real: Scene, materials: int, seed: int = 0) -> Scene:
    """The scene with endmembers and abundances estimated from its cube, to train on.

    VCA's endmembers are outliers that few pixels resemble, so each becomes the mean of its purest
    pixels. Of several starts, the one that explains the cube best is kept.
    """
    places = (real.mask & real.cube.sum(-1).isfinite()).nonzero()
    spectra = real.cube[*places[:: max(1, len(places) // _MOST_PIXELS)].T].double()
    tried = []
    for start in range(_STARTS):
        endmembers = vca(spectra, materials, checks.seed(seed) ^ start << 56)
        for _ in range(_ROUNDS):
            purest = fcls(spectra, endmembers).topk(int(_PUREST * len(spectra) / materials) + 1, 0)
            endmembers = spectra[purest.indices].mean(0)
        tried.append(
            (float(torch.dist(fcls(spectra, endmembers) @ endmembers, spectra)), endmembers)
        )
    endmembers = min(tried, key=lambda pair: pair[0])[1].to(real.cube.dtype)
    return real.replace(
        abundances=fcls(real.cube, endmembers, real.mask), endmembers=endmembers, names=None
    )
