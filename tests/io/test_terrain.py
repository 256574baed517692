import numpy as np
import pytest

from hsiforge.io import read_angles, read_elevation


def test_the_crism_record_gives_angles_on_the_terrain(data):
    geometry = read_angles(data / "crism/frt00003e25_01_de156l_ddr1.lbl")
    stored = np.fromfile(data / "crism/frt00003e25_01_de156l_ddr1.img", "<f4").reshape(14, 15, 64)
    np.testing.assert_array_equal([geometry.incidence, geometry.emergence], stored[5:7])
    i, e, psi = np.radians(geometry.values())
    phase = np.degrees(np.arccos(np.cos(i) * np.cos(e) + np.sin(i) * np.sin(e) * np.cos(psi)))
    np.testing.assert_allclose(phase, stored[2], atol=1e-3)


def test_a_lunar_model_is_in_metres(data):
    heights, spacing = read_elevation(data / "dem/moon_dem.tif")
    assert heights.max() == 21255 / 2
    step = 2 * np.pi * 1_737_400 / 1024
    np.testing.assert_allclose(spacing[[256, 85]], [[step, step], [step, step / 2]], rtol=0.01)


def test_a_plain_array_needs_its_spacing(data):
    with pytest.raises(ValueError, match="give spacing"):
        read_elevation(data / "dem/jacksboro_fault_dem.npz")
    assert read_elevation(data / "dem/jacksboro_fault_dem.npz", (93, 74))[1][5].tolist() == [93, 74]


def test_named_maps_with_fill(tmp_path):
    maps = np.full((3, 2, 2), 40.0)
    maps[0, 0, 0] = 1e32
    np.savez(tmp_path / "angles.npz", Incidence=maps[0], Emergence=maps[1], Phase=2 * maps[2])
    np.testing.assert_allclose(
        read_angles(tmp_path / "angles.npz").azimuth, [[np.nan, 180], [180, 180]], atol=0.01
    )
    np.savez(tmp_path / "other.npz", a=maps[0])
    with pytest.raises(ValueError, match="no maps named incidence"):
        read_angles(tmp_path / "other.npz")
