import resource

import numpy as np
import pytest
import rasterio
import scipy.io
import torch
from spectral.io import envi

import hsiforge as hf
from helpers import contents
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


FORMATS = [
    ("a.npz", None),
    ("a.mat", "hysupp"),
    ("a.mat", "palsson"),
    ("a.img", None),
    ("a.tif", None),
]
LIBRARY = {"kind": "library", "names": ["spruce", "pine", "siderite"]}
RECIPES = {
    "learned": {"endmembers": {"generator": "jasper"}, "sensor": {"snr": {"min": 10, "max": 20}}},
    "no wavelengths": {
        "endmembers": {"generator": "urban"},
        "abundances": {"window": {"min": 3, "max": 5}},
    },
    "scaled": {
        "endmembers": LIBRARY | {"scaling": 0.3},
        "sensor": {"stripes": 0.1, "dead_bands": 2},
    },
    "as many bands as materials": {"endmembers": LIBRARY, "sensor": {"bands": [500, 900, 1600]}},
    "one of each": {
        "size": 1,
        "endmembers": {"kind": "library", "count": 1},
        "sensor": {"bands": [500], "widths": 9},
    },
    "bright": {"endmembers": LIBRARY, "mixing": {"kind": "polynomial", "b": 10}},
    "a long header": {
        "endmembers": LIBRARY,
        "sensor": {"bands": {"first": 500, "last": 2000, "count": 1100}},
    },
    "every kind of field": {
        "endmembers": {"kind": "library", "count": 2, "names": LIBRARY["names"]},
        "mixing": {"kind": "areal"},
        "geometry": {"kind": "crater", "sun_zenith": 80},
        "shading": {"diffuse": 0},
        "targets": {"names": ["snow"]},
        "view": {"bands": "landsat-8", "snr": 30},
        "downsample": {"factor": 2},
        "sensor": {"impulses": 0.1},
    },
}


@pytest.mark.parametrize(("name", "layout"), FORMATS)
@pytest.mark.parametrize("kind", RECIPES)
def test_whatever_is_written_reads_back_equal(tmp_path, kind, name, layout):
    recipe = hf.Recipe({"size": [6, 8], **RECIPES[kind]})
    scene = recipe.scene(0, fields=[each for each in recipe.fields if each != "pixel_endmembers"])
    files = hf.write_scene(scene, tmp_path / name, layout, pixel_endmembers=True)
    back = hf.read_scene(tmp_path / name)
    assert sorted(files) == sorted(tmp_path.iterdir()) and back == scene
    torch.testing.assert_close(back.fields(), scene.fields(), rtol=0, atol=0, equal_nan=True)

    files = hf.write_scene(scene, tmp_path / name, layout)
    back = hf.read_scene(tmp_path / name)
    assert sorted(files) == sorted(tmp_path.iterdir()) and (back == scene) != recipe.varies
    if recipe.varies:
        hf.write_scene(back, tmp_path / "again.npz")
        for each in back, hf.read_scene(tmp_path / "again.npz"):
            with pytest.raises(ValueError, match="does not hold the scene's per-pixel endmembers"):
                each.pixel_endmembers()


@pytest.mark.parametrize(("name", "layout"), FORMATS)
def test_negative_endmembers_odd_names_and_values_above_two_stay(scene, tmp_path, name, layout):
    odd = hf.Scene(
        scene.cube * 50,
        scene.mask,
        scene.abundances,
        scene.endmembers * 50 - 3,
        None,
        (" ", "1-a", "ü\n"),
    )
    hf.write_scene(odd, tmp_path / name, layout)
    assert hf.read_scene(tmp_path / name) == odd
    assert hf.read_scene(tmp_path / name, divisor=50).mask.equal(scene.mask)


def test_an_export_without_its_description_invents_nothing(scene, tmp_path):
    """As single files were written by the first release."""
    arrays = {name: values.numpy() for name, values in scene.arrays().items()}
    np.savez(tmp_path / "a.npz", **arrays, names=NAMES, hsiforge_version="0.2.0")
    scipy.io.savemat(
        tmp_path / "a.mat",
        {"Y": arrays["cube"] * 9, "E": arrays["endmembers"].T, "hsiforge_version": "0.2.0"},
    )
    assert hf.read_scene(tmp_path / "a.npz").scale.equal(scene.scale)
    assert hf.read_scene(tmp_path / "a.mat").cube.equal(scene.cube * 9)
    for name in "a.npz", "a.mat":
        with pytest.raises(ValueError, match="per-pixel endmembers"):
            hf.read_scene(tmp_path / name).pixel_endmembers()


@pytest.mark.parametrize("suffix", [".img", ".tif"])
def test_files_of_two_exports_are_never_mixed(scene, tmp_path, suffix):
    hf.write_scene(scene, tmp_path / f"a{suffix}")
    for file in hf.write_scene(
        scene.replace(scale=scene.scale * 2), tmp_path / "other" / f"a{suffix}"
    ):
        if "scale" in file.name:
            file.replace(tmp_path / file.name)
    with pytest.raises(ValueError, match="belongs to another export"):
        hf.read_scene(tmp_path / f"a{suffix}")
    (tmp_path / f"a_scale{suffix}").unlink()
    with pytest.raises(FileNotFoundError, match=r"a_scale.* is missing"):
        hf.read_scene(tmp_path / f"a{suffix}")


@pytest.mark.parametrize("name", ["E", "GT", "endmembers"])
@pytest.mark.parametrize("turned", [False, True])
def test_other_programs_square_endmembers_are_turned_to_fit(tmp_path, name, turned):
    scene = hf.Recipe({"size": 9, **RECIPES["as many bands as materials"]}).scene(0)
    spectra = scene.endmembers.T if turned else scene.endmembers
    np.savez(tmp_path / "a.npz", cube=scene.cube * 0.9, A=scene.abundances, **{name: spectra})
    assert hf.read_scene(tmp_path / "a.npz", variables={"cube": "cube"}).endmembers.equal(
        scene.endmembers
    )


@pytest.mark.filterwarnings("ignore:.*ZipFile.__del__")  # NumPy 1 leaves its own half closed
@pytest.mark.parametrize("lacking", [1, 300, 5000, 40_000])
@pytest.mark.parametrize(("name", "layout"), FORMATS)
def test_a_disk_that_fills_near_the_end_leaves_the_earlier_export(
    scene, tmp_path, name, layout, lacking
):
    hf.write_scene(scene, tmp_path / name, layout)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, ((tmp_path / name).stat().st_size - lacking, limits[1])
    )
    try:
        with pytest.raises(OSError):
            hf.write_scene(scene.replace(cube=scene.cube + 1), tmp_path / name, layout)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before and len(list(tmp_path.iterdir())) == len(before)
