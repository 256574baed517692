"""Peak memory on files of 9 GB, and of reading a scene whole."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io

from helpers import envi_file, matlab_7_3

pytestmark = [
    pytest.mark.huge,
    pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning"),
]
SIDE, BANDS, PATCH = 4750, 100, 512


def peak_of(program, folder):
    # VmHWM, because a child's ru_maxrss begins at its parent's.
    measured = f"import atexit\natexit.register(lambda: print(open('/proc/self/status').read()))\n{program}"
    printed = subprocess.check_output([sys.executable, "-c", measured], cwd=folder, text=True)
    return int(printed.split("VmHWM:")[1].split()[0]) * 1024


def mixture(side):
    random = np.random.default_rng(0)
    spectra = 0.4 + 0.3 * np.sin(np.outer(random.uniform(2, 9, 4), np.linspace(1, 2, BANDS)))
    return random.dirichlet(np.full(4, 0.2), (side, side)).astype("f4") @ spectra.astype("f4")


def sparse_file(kind, folder):
    """With data in one corner, so that it takes little of the disk."""
    shape, patch, centres = (SIDE, SIDE, BANDS), mixture(PATCH), np.linspace(400, 2400, BANDS)
    if kind == "envi":
        path = envi_file(folder / "a", patch[:1, :1])
        path.write_text(
            path.read_text()
            .replace("samples = 1", f"samples = {SIDE}")
            .replace("lines = 1", f"lines = {SIDE}")
        )
        np.memmap(folder / "a.img", "f4", "w+", shape=(BANDS, SIDE, SIDE))[:, :PATCH, :PATCH] = (
            np.moveaxis(patch, -1, 0)
        )
    elif kind == "npy by columns":
        np.lib.format.open_memmap(path := folder / "a.npy", "w+", "f4", shape, True)[
            :PATCH, :PATCH
        ] = patch
    elif kind == "netcdf":
        with h5py.File(path := folder / "a.nc", "w") as file:
            file.create_dataset("reflectance", shape, "f4", chunks=(256, 256, 10))[
                :PATCH, :PATCH
            ] = patch
            file["wavelength"] = centres
    elif kind == "matlab":
        with matlab_7_3(path := folder / "a.mat") as file:
            file.create_dataset("Y", shape[::-1], "f4", chunks=(1, 4, SIDE))[:, :PATCH, :PATCH] = (
                patch.T
            )
    else:
        tiles = {
            "tiled": True,
            "blockxsize": 512,
            "blockysize": 512,
            "sparse_ok": True,
            "bigtiff": True,
        }
        with rasterio.open(
            path := folder / "a.tif", "w", "GTiff", *shape, dtype="float32", **tiles
        ) as image:
            image.write(np.moveaxis(patch, -1, 0), window=((0, PATCH), (0, PATCH)))
    return path


@pytest.mark.parametrize("kind", ["envi", "npy by columns", "netcdf", "matlab", "geotiff"])
@pytest.mark.parametrize(
    "command",
    [
        "unmix --materials 4",
        "show",
        "invert --incidence 30 --drop-bands 10-99 -o albedo.img",
        "train --materials 4 --epochs 1 -o a.safetensors",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_command_takes_under_2_gb(tmp_path, kind, command):
    arguments = ["hsiforge", *command.split(), sparse_file(kind, tmp_path).name]
    peak = peak_of(
        f"import sys, hsiforge_cli\nsys.argv = {arguments}\nhsiforge_cli.main()", tmp_path
    )
    for file in tmp_path.rglob("*.*"):
        file.unlink()
    print(f"{peak / 1e9:.2f} GB")
    assert peak < 2e9


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.hdr"])
def test_reading_whole_takes_little_more_than_the_cube(tmp_path, name):
    cube = mixture(1000)
    writers = {
        "a.npy": np.save,
        "a.mat": lambda path, cube: scipy.io.savemat(path, {"Y": cube}),
        "a.hdr": envi_file,
    }
    writers[name](tmp_path / name, cube)
    imports = "import hsiforge, h5py, pymatreader"
    more = peak_of(f"{imports}\nhsiforge.read_scene({name!r})", tmp_path) - peak_of(
        imports, tmp_path
    )
    for file in tmp_path.iterdir():
        file.unlink()
    print(f"{more / cube.nbytes:.2f} times the cube")
    assert more < 1.25 * cube.nbytes
