"""Extraction and blind unmixing in float64: of NumPy arrays, or on a GPU beside our own CPU's."""

import contextlib
import io
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import scipy.linalg
import torch

import hsiforge as hf
from benchmarks.harness import Case
from benchmarks.least_squares import mixtures
from reference import unmix

SLOW_PEER_PIXELS = 1024  # spice-hsi takes a millisecond for each pixel in each iteration
NMF_ITERATIONS, SPICE_ITERATIONS = 100, 5


def within_3_degrees(found, wanted):
    found = found[hf.metrics.match(found, wanted)]
    return np.degrees(hf.metrics.spectral_angle(found, wanted)).max() < 3


def pysptools_nfindr(spectra, materials):
    """With the determinant that SciPy has since removed, from the LAPACK routine that it used."""
    from pysptools.eea import nfindr

    def determinant(matrix):
        return [scipy.linalg.lapack.sgetrf(matrix)[0].diagonal().prod()]

    with mock.patch.object(
        scipy.linalg, "_flinalg", SimpleNamespace(sdet_c=determinant), create=True
    ):
        return nfindr.NFINDR(spectra, materials)[0]


def spice_hsi(spectra, start):
    from SPICE import SPICE, SPICEParameters

    parameters = SPICEParameters()
    vars(parameters).update(
        initEM=start.T, gamma=0, iterationCap=SPICE_ITERATIONS, changeThresh=0, prescale=False
    )
    with contextlib.redirect_stdout(io.StringIO()):
        return SPICE(spectra.T, parameters)[0].T


def numpy_nmf(spectra, materials, dtype):
    """With hsiforge's FCLS for its start, as NumPy has none."""
    start = unmix.vca(spectra, materials)
    return unmix.nmf(
        spectra.astype(dtype, copy=False), start, hf.unmix.fcls(spectra, start), 0.1, NMF_ITERATIONS
    )[0]


def on_a_gpu(work):
    host = torch.from_numpy(mixtures(work.size**2, work.bands, work.materials)[0])
    there, unmixers = host.to(work.device), hf.unmix
    for name, find in {
        "VCA": unmixers.vca,
        "N-FINDR": unmixers.nfindr,
        "SISAL": unmixers.sisal,
        "SPICE": unmixers.spice,
        f"L1/2-NMF, {NMF_ITERATIONS} iterations": partial(
            unmixers.nmf, sparsity=0.1, iterations=NMF_ITERATIONS, tolerance=0
        ),
    }.items():
        peers = {"ours on the CPU": partial(find, host, work.materials)}
        yield Case(name, partial(find, there, work.materials), peers, tuple(peers), rounds=3)


def cases(work):
    if work.device != "cpu":
        yield from on_a_gpu(work)
        return
    count = work.materials
    spectra, _ = mixtures(work.size**2, work.bands, count)
    few, hinge = spectra[:SLOW_PEER_PIXELS], min(1, 1000 / len(spectra))
    start = hf.unmix.nfindr(few, count)
    contests = {
        "VCA": (lambda: hf.unmix.vca(spectra, count), {"NumPy": lambda: unmix.vca(spectra, count)}),
        "N-FINDR": (
            lambda: hf.unmix.nfindr(spectra, count),
            {"pysptools": lambda: pysptools_nfindr(spectra, count)},
        ),
        "NABO": (lambda: hf.unmix.nabo(spectra, count), {}),
        "SISAL": (
            lambda: hf.unmix.sisal(spectra, count),
            {"NumPy": lambda: unmix.sisal(spectra, count, hinge)},
        ),
        f"SPICE, {SPICE_ITERATIONS} iterations, {len(few)} pixels": (
            lambda: hf.unmix.spice(
                few, count, start=count, iterations=SPICE_ITERATIONS, tolerance=0
            ),
            {"spice-hsi": lambda: spice_hsi(few, start)},
        ),
        f"L1/2-NMF, {NMF_ITERATIONS} iterations": (
            lambda: hf.unmix.nmf(
                spectra, count, sparsity=0.1, iterations=NMF_ITERATIONS, tolerance=0
            )[0],
            {
                f"NumPy {dtype}": lambda dtype=dtype: numpy_nmf(spectra, count, dtype)
                for dtype in ("float32", "float64")
            },
        ),
    }
    for name, (ours, peers) in contests.items():
        yield Case(name, ours, peers, agree=within_3_degrees, rounds=None if name == "VCA" else 3)
    scene = hf.Recipe.load("jasper", size=work.size).scene(0).cube
    peers = {"our VCA": lambda: hf.unmix.vca(scene, 4)}
    yield Case("SPICE on a jasper scene", lambda: hf.unmix.spice(scene, 4), peers, tuple(peers))
