import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment

import hsiforge as hf
from hsiforge.ops.components import Variation
from hsiforge.ops.layout import Level
from hsiforge.ops.render import lattice_steps

RELEASED = Path(__file__).parent / "fixtures/5317ea4"
FLOATS = [torch.float32, torch.float64]


def unavailable(reason):
    """CI has everything but a GPU, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def simplex(*shape, dtype=torch.float32):
    weights = torch.rand(shape, dtype=torch.float64) ** 3
    return (weights / weights.sum(-1, keepdim=True)).to(dtype)


def assert_close(found, wanted, single=1e-5, double=1e-12):
    """Against a float64 definition, within the tolerance for the precision of `found`."""
    tolerance = single if found.dtype == torch.float32 else double
    torch.testing.assert_close(
        found.detach().cpu().double(),
        wanted.detach().cpu().double(),
        rtol=tolerance,
        atol=tolerance,
        equal_nan=True,
    )


def random_layers(materials, widths):
    return [
        (
            torch.randn(materials, inputs, outputs) / inputs**0.5,
            0.3 * torch.randn(materials, outputs),
        )
        for inputs, outputs in itertools.pairwise(widths)
    ]


def random_variation(materials, modes):
    shapes = Variation.shapes(materials, modes)
    tables = {name: 0.3 * torch.randn(shape) for name, shape in shapes.items()}
    tables["steps"] = lattice_steps(1 + 20 * torch.rand(5)).float()
    tables["variance"] = 0.24 * torch.rand(shapes["variance"])
    tables["trust"], tables["maps"] = torch.rand(materials), 0.2 * tables["maps"]
    tables["brightness"] = tables["brightness"].abs()
    return Variation(**tables | {"counts": torch.randint(1, modes + 1, [materials])})


def random_places(views, side, *shape):
    view, y, x = (torch.randint(most, shape, dtype=torch.int32) for most in (views, side, side))
    return view << 20 | y << 10 | x


def random_level(views, side, materials, jumps=True, groups=1):
    def integers(most, *shape):
        return torch.randint(most, shape, dtype=torch.int32)

    shares = integers(1 << 15, views // 4, side, side, materials) // materials
    return Level(
        shares * (torch.rand(shares.shape) > 0.3),
        integers(1 << 31, views, side + 8, side + 8) & 0x7F7F7F7F,
        integers(400_000, views, side, side) - 200_000,
        random_places(views, side, groups, materials, 9),
        random_places(views, side, views, side, side, 4) if jumps else integers(1, 0),
    )


def check_op(op, *arguments):
    """What torch asks of a custom op, and that it compiles whole."""
    torch.library.opcheck(op.op if isinstance(op, FunctionType) else op, arguments)
    copies = [a.detach().clone() if isinstance(a, torch.Tensor) else a for a in arguments]
    compiled = torch.compile(lambda *given: op(*given), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(*copies), op(*arguments), rtol=0, atol=0, equal_nan=True)
    torch.compiler.reset()


def samson(**changes):
    return hf.Recipe.load("samson", size=20, **changes)


def minerals(snr=45, size=64, names=("chlorite", "siderite", "topaz", "illite"), **abundances):
    settings = {
        "size": size,
        "endmembers": {"kind": "library", "names": names},
        "abundances": {"kind": "dirichlet", "alpha": 0.3, **abundances},
    }
    return hf.Recipe({**settings, "sensor": {"snr": snr}}).scene(0)


def alike_mixtures(materials, bands, pixels, seed=0, alpha=0.3, noise=0.02):
    """Endmembers that are much alike, and pixels inside and outside their simplex."""
    random = np.random.default_rng(seed)
    endmembers = 0.5 + 0.03 * random.normal(size=(materials, bands)).cumsum(1)
    spectra = random.dirichlet([alpha] * materials, pixels) @ endmembers
    return spectra * random.uniform(0.8, 1.2, (pixels, 1)) + noise * random.normal(
        size=spectra.shape
    ), endmembers


def assert_optimal(found, spectra, endmembers, sum_to_one, price=0):
    """By the Karush-Kuhn-Tucker conditions, which hold where the solution is not unique too."""
    gains = (spectra - found @ endmembers) @ endmembers.T - price
    if sum_to_one:
        np.testing.assert_allclose(found.sum(1), 1, rtol=0, atol=1e-10)
        gains -= (gains * found).sum(1, keepdims=True)
    assert (found >= 0).all() and (gains < 1e-10).all() and (np.abs(gains * found) < 1e-10).all()


def matched_degrees(found, wanted):
    cosines = torch.cosine_similarity(
        torch.as_tensor(found)[:, None].double(), torch.as_tensor(wanted).double(), -1
    )
    angles = cosines.clamp(max=1).acos()
    return angles[linear_sum_assignment(angles)].rad2deg()


def contents(folder):
    return {
        file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()
    }


def together(*jobs):
    """What each gives or raises, when all begin at once."""
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(run, job) for job in jobs]
    return [future.exception() or future.result() for future in futures]


def envi_file(path, cube, interleave="bsq", **fields):
    """Written by spectral; gives its header."""
    from spectral.io import envi

    header = Path(path).with_suffix(".hdr")
    metadata = {key.replace("_", " "): value for key, value in fields.items()}
    envi.save_image(str(header), cube, interleave=interleave, metadata=metadata, force=True)
    return header


@contextmanager
def matlab_7_3(path):
    import h5py

    with h5py.File(path, "w", userblock_size=512) as file:
        yield file
        for each in file.values():
            each.attrs["MATLAB_class"] = np.bytes_("single" if each.dtype == "f4" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
