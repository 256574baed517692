import importlib.util
from functools import partial

import numpy as np
import torch

import hsiforge as hf
from benchmarks.harness import Case


def spams_fcls(spectra, endmembers):
    """After a QR reduction, which is several times faster than on the bands."""
    import spams

    basis, triangle = np.linalg.qr(endmembers.T)
    found = spams.decompSimplex(
        (spectra @ basis).T, np.asfortranarray(triangle), numThreads=torch.get_num_threads()
    )
    return torch.from_numpy(found.toarray().T)


def mixtures(pixels, bands, materials):
    """Noisy spectra [N, B] in float64, and their endmembers."""
    random = np.random.default_rng(0)
    endmembers = 0.5 + 0.01 * random.normal(size=(materials, bands)).cumsum(1)
    spectra = random.dirichlet([0.5] * materials, pixels) @ endmembers
    return spectra + 0.003 * random.normal(size=spectra.shape), endmembers


def fit_alike(spectra, endmembers, *abundances):
    """SPAMS is not exact, and between similar materials its abundances can be well off."""
    theirs, ours = (
        np.square(each.cpu().numpy() @ endmembers - spectra).sum() for each in abundances
    )
    return ours <= theirs * (1 + 1e-9) <= 1.01 * ours


def cases(work):
    for materials in sorted({work.materials, 12}):
        spectra, endmembers = mixtures(min(work.size**2, 1 << 20), work.bands, materials)
        cube, peers = torch.tensor(spectra, device=work.device), {}
        if importlib.util.find_spec("spams"):
            peers["SPAMS"] = lambda given=(spectra, endmembers): spams_fcls(*given)
        yield Case(
            f"FCLS, float64, {materials} materials",
            lambda given=(cube, endmembers): hf.unmix.fcls(*given),
            peers,
            agree=partial(fit_alike, spectra, endmembers),
        )
