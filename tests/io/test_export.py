import numpy as np
import pytest
import rasterio
import scipy.io
import torch
from spectral.io import envi

import hsiforge as hf
from hsiforge.io import read_library

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
NAMES = ("=1+1", "dry, {old}\nbands = 3", "<b>é")


@pytest.fixture(scope="module")
def scene():
    scene = hf.Recipe.load("samson", size=(9, 14)).scene(0).replace(names=NAMES)
    scene.mask[2, 3] = False
    return scene


def test_envi_reads_back_through_spectral(scene, tmp_path):
    files = hf.write_scene(scene, tmp_path / "a.hdr")
    assert sorted(files) == sorted(tmp_path.iterdir())
    cube, maps, library = (
        envi.open(tmp_path / f"a{part}.hdr") for part in ("", "_abundances", "_endmembers")
    )
    assert np.array_equal(cube[:, :], scene.cube) and np.array_equal(maps[:, :], scene.abundances)
    assert np.array_equal(library.spectra, scene.endmembers)
    np.testing.assert_allclose([cube.bands.centers, library.bands.centers], [scene.wavelengths] * 2)
    assert maps.metadata["band names"] == library.names == [":1+1", "dry; (old) bands : 3", "<b>é"]
    assert str(tmp_path) not in (tmp_path / "a.hdr").read_text()
    np.testing.assert_array_equal(
        read_library(tmp_path / "a_endmembers.sli").spectra, scene.endmembers
    )


@pytest.mark.parametrize("suffix", [".tif", ".img"])
def test_images_read_back_through_rasterio_and_hsiforge(scene, tmp_path, suffix):
    hf.write_scene(scene, tmp_path / f"a{suffix}")
    for part, wanted in ("", scene.cube), ("_scale", scene.scale), ("_mask", scene.mask[..., None]):
        with rasterio.open(tmp_path / f"a{part}{suffix}") as image:
            assert np.array_equal(image.read(), wanted.permute(2, 0, 1))
    back = hf.read_scene(tmp_path / f"a{suffix}", tmp_path / f"a_abundances{suffix}")
    for name in "cube", "abundances", "wavelengths":
        torch.testing.assert_close(getattr(back, name), getattr(scene, name))
    if suffix == ".tif":
        assert back.names == NAMES


def test_endmembers_as_csv(scene, tmp_path):
    names = ("=1+1", 'dry, "old"', "<b>é")
    hf.write_scene(scene.replace(names=names), tmp_path / "a.tif")
    library = read_library(tmp_path / "a_endmembers.csv")
    assert library.names == names and np.array_equal(library.spectra.astype("f4"), scene.endmembers)


def test_matlab_layouts_read_back_through_scipy(scene, tmp_path):
    hf.write_scene(scene, tmp_path / "h.mat")
    stored = scipy.io.loadmat(tmp_path / "h.mat")
    assert [stored[key].item() for key in "HWLp"] == [9, 14, 156, 3] and stored["E"].min() >= 0
    assert np.array_equal(stored["Y"].reshape(156, 9, 14), scene.cube.permute(2, 0, 1))
    assert [label.strip() for label in stored["labels"]] == list(NAMES)
    assert np.array_equal(stored["A"].reshape(3, 9, 14), scene.abundances.permute(2, 0, 1))
    hf.write_scene(scene, tmp_path / "p.mat", "palsson")
    stored = scipy.io.loadmat(tmp_path / "p.mat")
    assert np.array_equal(stored["Y"].T.reshape(9, 14, 156, order="F"), scene.cube)
    assert np.array_equal(stored["S_GT"], scene.abundances) and np.array_equal(
        stored["GT"], scene.endmembers
    )


@pytest.mark.parametrize(
    ("name", "layout"), [("a.npz", None), ("a.mat", "hysupp"), ("a.mat", "palsson")]
)
def test_single_files_read_back_whole(scene, tmp_path, name, layout):
    hf.write_scene(scene, tmp_path / name, layout)
    back = hf.read_scene(tmp_path / name)
    assert back.names == NAMES
    for field in "cube", "abundances", "endmembers", "wavelengths", "mask":
        torch.testing.assert_close(getattr(back, field), getattr(scene, field))


def test_a_format_must_fit_the_suffix(scene, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.mat"):
        hf.write_scene(scene, tmp_path / "a.tif", "palsson")
