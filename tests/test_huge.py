"""A cube of more than 2^31 values. Its last rows must be right, where 32-bit indices would wrap."""

import subprocess
import sys

import pytest
import torch

import hsiforge as hf
from hsiforge.ops.noise import add_noise_

pytestmark = pytest.mark.huge
SIDE, BANDS = 3300, 198


def test_the_kernels():
    maps, spectra, last = torch.rand(SIDE, SIDE, 2) / 2, torch.rand(2, BANDS), slice(-4, None)
    cube = hf.mix(maps, spectra)
    assert cube.numel() > 2**31
    torch.testing.assert_close(cube[last], maps[last] @ spectra)
    parts = sum(hf.total_variation(part).item() for part in cube.split(500))
    assert hf.total_variation(cube).item() == pytest.approx(parts, rel=1e-5)
    assert torch.equal(hf.unmix.nnls(cube, spectra)[last], hf.unmix.nnls(cube[last], spectra))

    reflectance = hf.hapke.reflectance(cube, geometry := hf.Geometry(60 * maps[..., 0]))
    assert torch.equal(
        reflectance[last], hf.hapke.reflectance(cube[last], hf.Geometry(geometry.incidence[last]))
    )
    wanted = cube[last].clone()
    torch.testing.assert_close(
        hf.hapke.albedo(reflectance, geometry, out=cube.zero_())[last], wanted
    )

    noise = torch.ones(1, BANDS), None, torch.tensor([0]), 0
    strip = cube[None, last].clone()
    add_noise_(cube[None], *noise), add_noise_(strip, *noise, SIDE - 4)
    assert torch.equal(cube[last], strip[0])


def test_a_scene():
    recipe = hf.Recipe.load("jasper", size=SIDE, abundances={"iterations": 8}, sensor={"snr": 30})
    assert torch.equal(recipe.scene(0).cube[-4:], recipe.strips(0, 4)[-1]().cube[0])


@pytest.mark.parametrize(
    ("preset", "abundances"),
    [
        ("regolith", {"iterations": 8}),
        ("crater", {"start": "noise", "until_purity": 0.999}),
        ("jasper", {"kind": "field"}),
        ("jasper", {"kind": "dirichlet"}),
    ],
)
def test_the_maps_of_8192_pixels_a_side_take_under_2_gb(preset, abundances):
    # VmHWM, because a child's ru_maxrss begins at its parent's.
    program = f"""
import hsiforge as hf
hf.Recipe.load({preset!r}, size=8192, abundances={abundances}).strips(0, 8)[3]()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) * 1024 < 2e9
