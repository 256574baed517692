import math

import numpy as np
import pytest
import torch
from scipy import ndimage

import hsiforge as hf
from hsiforge import terrain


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
    heights = torch.stack([terrain.fractal(128, 10, 0.5, 0, 0, scene=at) for at in range(40)])
    slopes = torch.stack(torch.gradient(heights, dim=(1, 2)))[..., 1:-1, 1:-1]
    assert slopes.square().sum(0).mean().sqrt() == pytest.approx(
        math.tan(math.radians(10)), rel=0.03
    )
    near, far = ((heights[:, lag:] - heights[:, :-lag]).std() for lag in (4, 16))
    assert math.log(far / near, 4) == pytest.approx(0.5, abs=0.07)


def test_craters_dig_and_cliffs_step():
    crater, cliff = (
        torch.stack([terrain.fractal(128, 0, 0.8, *counts, scene=at) for at in range(8)])
        for counts in ((1, 0), (0, 1))
    )
    assert (crater.amin((1, 2)) < -0.6).all() and (crater.amax((1, 2)) > 0.1).all()
    assert (crater.flatten(1).median(1).values.abs() < 1e-6).all()
    torch.testing.assert_close(cliff.amax((1, 2)), -cliff.amin((1, 2)))
    assert (cliff.amax((1, 2)) > 0.7).all()


def test_fractal_gives_the_ground_of_a_recipes_scene():
    scene = hf.Recipe.load("regolith", size=(40, 33), seed=5).scene(3)
    heights = terrain.fractal((40, 33), seed=5, scene=3)
    geometry, lit = terrain.illuminate(heights, sun=(64.8628, 270), view=(17.8213, 345.7412))
    assert geometry.incidence.equal(scene.incidence) and lit.equal(scene.mask)


def test_each_row_can_have_its_own_spacing():
    heights, spacing = np.tile(np.arange(5.0), (3, 1)), np.array([[9, 1.0], [9, 2], [9, 4]])
    for given in spacing, torch.from_numpy(spacing), spacing.tolist():
        geometry, _ = terrain.illuminate(heights, given, sun=np.zeros(2))
        np.testing.assert_allclose(np.tan(np.radians(geometry.incidence[:, 2])), [1, 0.5, 0.25])
    for wrong, problem in (
        (spacing[:2], "each of the 3 rows"),
        (0, "from 1e-12"),
        ((1, math.nan), "nan"),
    ):
        with pytest.raises(ValueError, match=problem):
            terrain.illuminate(heights, wrong)


@pytest.fixture
def placed(tmp_path):
    np.save(tmp_path / "heights.npy", terrain.fractal((50, 70), slope=20))

    def recipe(**more):
        geometry = {"kind": "elevation", "path": tmp_path / "heights.npy", "spacing": 2, **more}
        return hf.Recipe.load("regolith", size=(12, 16), geometry=geometry)

    return recipe


@pytest.mark.parametrize("corner", [None, [38, 0], [{"min": 3, "max": 30}, 54]])
def test_a_crop_lies_where_it_is_placed_and_says_where(placed, tmp_path, corner):
    recipe, whole = placed(corner=corner), np.load(tmp_path / "heights.npy")
    archive = hf.write_archive(recipe, tmp_path / "a.zarr", 4)
    assert ("elevation_corner" in archive.arrays) == (corner is not None)
    scenes = [archive.read(at, fields=["elevation_corner"]) for at in range(4)]
    for scene in scenes:
        top, left = scene.elevation_corner.tolist()
        wanted, _ = terrain.illuminate(whole[top : top + 12, left : left + 16], 2, (30, 135))
        np.testing.assert_array_equal(scene.incidence, wanted.incidence)
    found = {tuple(scene.elevation_corner.tolist()) for scene in scenes}
    assert found == {(38, 0)} if corner == [38, 0] else len(found) > 1


@pytest.mark.parametrize("corner", [[39, 0], [0, {"min": 0, "max": 55}]])
def test_a_crop_cannot_run_off_the_model(placed, corner):
    with pytest.raises(ValueError, match=r"from (row 39|column 55) runs off .* 50×70"):
        placed(corner=corner)
