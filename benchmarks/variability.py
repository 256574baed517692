"""Unmixing with variability and with libraries, on NumPy arrays."""

import importlib.util
from functools import partial

import numpy as np
import torch

import hsiforge as hf
from benchmarks.harness import Case
from reference import sparse, variability

ITERATIONS, FEW_PIXELS, LIBRARY, SPARSITY = 20, 1024, 500, 1e-3
EXCESS = 1e-3  # how far above the least cost ADMM may stop


def scene(size, bands, materials, dtype):
    """A cube of minerals with smooth variability, and their mean spectra."""
    made = hf.Recipe(
        {
            "size": size,
            "abundances": {"kind": "field"},
            "endmembers": {"kind": "library", "count": materials, "min_angle": 3},
            "variability": {"kind": "smooth"},
            "sensor": {"snr": 30, "bands": {"first": 420, "last": 2400, "count": bands}},
        }
    ).scene(0)
    return made.cube.numpy().astype(dtype), made.endmembers.double().numpy()


def libraries(bands):
    """The bundled spectra, each also bent along the bands until there are enough; and ten of each of
    four."""
    spectra = hf.library.usgs().resampled(np.linspace(420, 2400, bands)).spectra
    spectra, random = spectra[np.isfinite(spectra).all(1)], np.random.default_rng(0)
    waves = np.cos(np.pi * np.arange(8)[:, None] * np.linspace(0, 1, bands))

    def bent(rows):
        return (spectra[rows] * (0.9 + 0.03 * random.normal(size=(len(rows), 8)) @ waves)).clip(
            0, 1
        )

    bright = np.flatnonzero(spectra.mean(1) > 0.2)
    return bent(np.arange(LIBRARY) % len(spectra)), bent(random.choice(bright, 4, False).repeat(10))


def mixtures(library, pixels, brightness=1.0):
    random = np.random.default_rng(1)
    members = library[random.integers(len(library), size=(pixels, 3))]
    spectra = brightness * np.einsum("nk,nkb->nb", random.dirichlet([1] * 3, pixels), members)
    return (spectra + 0.01 * random.normal(size=spectra.shape)).clip(0, 1)


def mesma_package(spectra, library, groups):
    """The member of each class, with shade and no limit but hsiforge's."""
    from mesma.core.mesma import MesmaCore, MesmaModels

    models, core = MesmaModels(), MesmaCore(torch.get_num_threads())
    models.setup(np.array(groups))
    models.select_level(True, 4)
    for index in range(models.n_classes):
        models.select_class(True, index, 4)
    found = core.execute(
        spectra.T[:, None],
        library.T,
        models.return_look_up_table(),
        models.em_per_class,
        (0, 1, 0, 0.8, -9999, -9999, -9999),
        fusion_value=0,
        log=lambda *_, **__: None,
    )
    core.pool.close()
    return found[0][:, 0].T


def nearly_all_equal(first, second):
    """The package works in float32, and has no model without shade."""
    return (first == second).all(1).mean() > 0.95


def on_device(device, solve, cube, *more, **settings):
    given = cube if device == "cpu" else torch.tensor(cube, device=device)
    return partial(solve, given, *more, **settings)


def on_host(values):
    return torch.as_tensor(values).cpu().numpy()


def cases(work):
    cube, endmembers = scene(work.size, work.bands, work.materials, work.dtype)
    here = partial(on_device, work.device)
    for name, weights, pick in (
        ("elmm", {"tightness": 0.5, "smoothness": 0.015, "scale_smoothness": 0.05}, 0),
        ("plmm", {"tightness": 1.0, "smoothness": 0.1, "volume": 5.0}, 1),
    ):
        settings = {"iterations": ITERATIONS, **weights}
        ours = here(getattr(hf.unmix, name), cube, endmembers, tolerance=0, **settings)
        peer = partial(getattr(variability, name), cube, endmembers, **settings)
        yield Case(
            f"{name.upper()}, {ITERATIONS} iterations",
            lambda ours=ours: on_host(ours().abundances),
            {
                label: lambda given=(peer, explicit, pick): given[0](explicit=given[1])[given[2]]
                for label, explicit in (("NumPy", False), ("NumPy as published", True))
            },
            # The peers' products are in the cube's precision, where hsiforge's are in float64.
            agree=lambda found, wanted: np.abs(found - wanted).max() < 5e-3,
            rounds=3,
        )

    large, classes = libraries(work.bands)
    few, groups = mixtures(classes, FEW_PIXELS, 0.8), np.arange(4).repeat(10).tolist()
    search = here(hf.unmix.mesma, few, classes, groups, shade=True)
    peers = {"mesma": partial(mesma_package, few, classes, groups)}
    yield Case(
        f"MESMA, 40 spectra, {FEW_PIXELS} pixels",
        lambda: on_host(search().members),
        peers if importlib.util.find_spec("mesma") else {},
        agree=nearly_all_equal,
        rounds=3,
    )

    few = mixtures(large, FEW_PIXELS)
    regress = here(hf.unmix.sunsal, few, large, sparsity=SPARSITY)
    cost = partial(sparse.cost, few, large, sparsity=SPARSITY)
    least = cost(on_host(regress()))
    yield Case(
        f"SUnSAL, {LIBRARY} spectra, {FEW_PIXELS} pixels",
        lambda: on_host(regress()),
        {
            "NumPy ADMM, float32": partial(
                sparse.sunsal, few.astype(np.float32), large, SPARSITY, least * (1 + EXCESS)
            ),
            "SciPy's active set": partial(sparse.active_set, few, large, SPARSITY),
        },
        agree=lambda found, _: least * (1 - 1e-9) <= cost(found) <= least * (1 + 1.01 * EXCESS),
        rounds=3,
    )
    small = scene(min(work.size, 64), work.bands, work.materials, work.dtype)[0]
    smooth = here(hf.unmix.sunsal_tv, small, large, iterations=100, tolerance=0)
    yield Case(f"SUnSAL-TV, 100 iterations, {small[..., 0].size} pixels", smooth, rounds=3)
