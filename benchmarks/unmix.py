import importlib.util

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


def cases(work):
    random = np.random.default_rng(0)
    for materials in sorted({work.materials, 12}):
        endmembers = 0.5 + 0.02 * random.normal(size=(materials, work.bands)).cumsum(1)
        spectra = random.dirichlet([0.5] * materials, work.size**2) @ endmembers
        spectra += 0.01 * random.normal(size=spectra.shape)
        cube, peers = torch.tensor(spectra, device=work.device), {}
        if importlib.util.find_spec("spams"):
            peers["SPAMS"] = lambda given=(spectra, endmembers): spams_fcls(*given)
        yield Case(
            f"FCLS, float64, {materials} materials",
            lambda given=(cube, endmembers): hf.unmix.fcls(*given),
            peers,
        )
