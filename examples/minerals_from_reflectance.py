"""From a reflectance cube with angle maps, and laboratory spectra, to mineral fractions.

`hsiforge minerals` does this for files of any size. To try it on a scene whose fractions are known:

    hsiforge generate regolith --size 128 -o mars.zarr
    hsiforge export mars.zarr -o mars.npz && hsiforge export mars.zarr -o mars.tif
    python examples/minerals_from_reflectance.py mars.npz mars.npz mars_endmembers.csv -o found.tif
"""

import argparse
import sys
from pathlib import Path

import torch

import hsiforge as hf

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("cube", help="reflectance factors or I/F, with wavelengths")
parser.add_argument("angles", help="maps of incidence, emergence and azimuth or phase")
parser.add_argument("spectra", help="the minerals' reflectances at 30° incidence and 0° emergence")
parser.add_argument("-o", "--output", type=Path, required=True, help="a new .tif, .img or .npz")
parser.add_argument(
    "--photometry",
    type=float,
    nargs=5,
    action="append",
    metavar=("B", "C", "H", "B0", "ROUGHNESS"),
    help="once, or once for each mineral; by default that of a basaltic regolith",
)
given = parser.parse_args()
if given.output.exists():
    sys.exit(f"{given.output} exists")

real, geometry = hf.read_scene(given.cube), hf.io.read_angles(given.angles)
minerals = hf.io.read_library(given.spectra).for_cube(real.wavelengths)
table = torch.tensor(given.photometry or [[0.43, 0.39, 0.16, 0.2, 25]]).expand(
    len(minerals.names), 5
)
result = hf.hapke.minerals(
    real.cube,
    minerals.spectra,
    geometry,
    hf.Photometry(*table.T),
    mask=real.mask,
    radiance_factor=real.quantity == "I/F",
)

fractions, usable = result.fractions, result.misfit.isfinite()
spectra = torch.tensor(minerals.spectra).float()
found = hf.Scene(
    real.cube, usable, fractions, spectra, real.wavelengths, minerals.names, quantity=real.quantity
)
hf.write_scene(found, given.output)
for name, share in zip(minerals.names, fractions[usable].mean(0), strict=True):
    print(f"{name}: {share:.1%} of the cross-section")
if real.abundances is not None:
    print(f"abundance RMSE {hf.metrics.abundance_rmse(fractions, real.abundances):.3f}")
