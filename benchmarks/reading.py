"""Reading users' files, beside the plainest reader of each that gives the same array."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import rasterio
import scipy.io
from spectral.io import envi

import hsiforge as hf
from benchmarks.harness import Case

SHAPE = 512, 512, 100
TABLES = {"2151×500": (2151, 500), "100,000×3": (100_000, 3), "2151×1": (2151, 1)}


def cases(work):
    with tempfile.TemporaryDirectory() as name:
        yield from table_cases(Path(name))
        yield from cube_cases(Path(name))


def table_cases(folder):
    random, file = np.random.default_rng(0), folder / "spectra.csv"
    for label, (bands, count) in TABLES.items():
        table = np.c_[np.linspace(350, 2500, bands), random.uniform(0.1, 0.9, (bands, count))]
        heading = ",".join(["wavelength", *(f"s{number}" for number in range(count))])
        np.savetxt(file, table, "%.6f", ",", header=heading, comments="")
        peers = {"np.loadtxt": lambda: np.loadtxt(file, delimiter=",", skiprows=1)[:, 1:].T}
        yield Case(f"library in columns, {label}", lambda: hf.io.read_library(file).spectra, peers)
    rows = [["class", *np.linspace(350, 2500, 2151).astype(str)]]
    rows += [[f"c{n % 5}", *np.char.mod("%.6f", random.random(2151))] for n in range(500)]
    file.write_text("\n".join(map(",".join, rows)))
    peers = {
        "np.loadtxt": lambda: np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(1, 2152))
    }
    yield Case("library in rows, 500×2151", lambda: hf.io.read_library(file).spectra, peers)


def cube_cases(folder):
    random = np.random.default_rng(0)
    cube = random.dirichlet(np.ones(4), SHAPE[:2]) @ random.uniform(0.1, 0.7, (4, SHAPE[2]))
    cube, label = cube.astype(np.float32), "×".join(map(str, SHAPE))

    def case(name, file, peer, read):
        peers = {peer: lambda: np.ascontiguousarray(read(file))}
        return Case(
            f"{name}, {label}",
            lambda: hf.read_scene(file).cube.numpy(),
            peers,
            agree=np.array_equal,
            rounds=5,
        )

    np.save(file := folder / "a.npy", cube)
    yield case("NumPy", file, "np.load", np.load)
    scipy.io.savemat(file := folder / "a.mat", {"Y": cube})
    yield case("MATLAB", file, "scipy", lambda file: scipy.io.loadmat(file)["Y"])
    for interleave in "bsq", "bil", "bip":
        envi.save_image(str(file := folder / "a.hdr"), cube, interleave=interleave, force=True)
        yield case(f"ENVI {interleave}", file, "spectral", lambda file: envi.open(file).load())
    with h5py.File(file := folder / "a.nc", "w") as stored:
        stored["reflectance"], stored["wavelength"] = cube, np.linspace(400, 2400, SHAPE[2])
    yield case("HDF5", file, "h5py", whole_hdf5)
    profile = dict(zip(("height", "width", "count"), SHAPE, strict=True))
    grid = rasterio.Affine(30, 0, 0, 0, -30, 0)
    with rasterio.open(
        file := folder / "b.tif", "w", dtype="float32", transform=grid, **profile
    ) as image:
        image.write(np.moveaxis(cube, -1, 0))
    yield case("GeoTIFF", file, "rasterio", whole_geotiff)


def whole_hdf5(file):
    with h5py.File(file) as stored:
        return stored["reflectance"][()]


def whole_geotiff(file):
    with rasterio.open(file) as image:
        return np.moveaxis(image.read(), 0, -1)
