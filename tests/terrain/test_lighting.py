import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from hsiforge import terrain
from hsiforge.terrain import relief


def unit(zenith, azimuth):
    """East, north, up."""
    zenith, azimuth = np.radians([zenith, azimuth])
    return np.array(
        [np.sin(zenith) * np.sin(azimuth), np.sin(zenith) * np.cos(azimuth), np.cos(zenith)]
    )


def test_angles_on_a_tilted_plane():
    rows, columns = np.mgrid[:6, :7]
    east, north = 3.0 * columns, -2.0 * rows
    geometry, lit = terrain.illuminate(0.3 * east - 0.2 * north, (2, 3), (50, 200), (25, 40))
    normal = np.array([-0.3, 0.2, 1]) / math.sqrt(1.13)
    i, e, phase = (
        math.acos(a @ b)
        for a, b in ((normal, unit(50, 200)), (normal, unit(25, 40)), (unit(50, 200), unit(25, 40)))
    )
    azimuth = math.acos((math.cos(phase) - math.cos(i) * math.cos(e)) / (math.sin(i) * math.sin(e)))
    for found, wanted in zip(geometry.values(), (i, e, azimuth), strict=True):
        np.testing.assert_allclose(found, math.degrees(wanted))
    assert lit.all()


def test_a_wall_casts_a_shadow_of_the_right_length():
    heights = np.zeros((9, 60))
    heights[:, :10] = 10.2
    _, lit = terrain.illuminate(heights, sun=(math.degrees(math.atan(2)), 270))
    assert np.flatnonzero(~lit[4]).tolist() == list(range(9, 30))


@pytest.mark.parametrize("azimuth", [0, 20, 45, 100, 160, 180, 215, 250, 290, 340])
@pytest.mark.parametrize("shape", [(70, 90), (300, 40)])
def test_shadows_agree_with_marching_each_ray(azimuth, shape):
    heights = 80 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 5)
    kept = heights.copy()
    geometry, lit = terrain.illuminate(heights, sun=(75, azimuth))
    assert (heights == kept).all()
    (east, north, up), blocked = unit(75, azimuth), np.zeros(shape, bool)
    rows, columns = np.indices(shape)
    for step in np.arange(1, 120, 0.5):
        ground = ndimage.map_coordinates(
            heights, [rows - step * north + 1e-9, columns + step * east + 1e-9], order=1, cval=-1e9
        )
        blocked |= ground > heights + step * up
    wanted = ~blocked & (geometry.incidence < 89.99)
    assert 0.2 < wanted.mean() < 0.8 and (lit != wanted).mean() < 0.03


def test_no_data_masks_only_its_neighbours():
    heights = torch.zeros(20, 20)
    heights[8, 8] = torch.nan
    assert (~terrain.illuminate(heights, sun=(60, 30))[1]).sum() == 5


def test_the_bowl_is_a_sphere():
    heights = terrain.bowl(101, diameter=80 / 101, depth=0.25)
    assert heights[50, 50] == pytest.approx(-20) and heights[0, 0] == 0
    incidence = terrain.illuminate(heights, sun=(0, 0))[0].incidence
    assert incidence[50, 75] == pytest.approx(30, abs=0.05)  # 25 pixels out on a radius of 50


def test_fractal_ground_has_its_slope_and_its_hurst_exponent():
    heights = relief.fractal_scenes(torch.arange(40), 0, (128, 128), [(10, 0.5, 0, 0)])
    slopes = torch.stack(torch.gradient(heights, dim=(1, 2)))[..., 1:-1, 1:-1]
    assert slopes.square().sum(0).mean().sqrt() == pytest.approx(
        math.tan(math.radians(10)), rel=0.03
    )
    near, far = ((heights[:, lag:] - heights[:, :-lag]).std() for lag in (4, 16))
    assert math.log(far / near, 4) == pytest.approx(0.5, abs=0.07)


def test_craters_dig_and_cliffs_step():
    crater, cliff = (
        relief.fractal_scenes(torch.arange(8), 0, (128, 128), [(0, 0.8, *counts)])
        for counts in ((1, 0), (0, 1))
    )
    assert (crater.amin((1, 2)) < -0.6).all() and (crater.amax((1, 2)) > 0.1).all()
    assert (crater.flatten(1).median(1).values.abs() < 1e-6).all()
    torch.testing.assert_close(cliff.amax((1, 2)), -cliff.amin((1, 2)))
    assert (cliff.amax((1, 2)) > 0.7).all()
