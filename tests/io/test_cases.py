"""Files of the kinds that users have, against the scene and spectra that they were made from."""

import numpy as np
import pytest
import xarray

import hsiforge as hf
from helpers import envi_file
from hsiforge.io import read_library

WATER = [11, 12, 17, 18]
# The bands that go, the rows without data, and whether it has wavelengths.
SCENES = {
    "plain.hdr": ([], 0, True),
    "good_wavelengths.hdr": (WATER, 2, True),
    "undeclared_fill.hdr": ([], 2, True),
    "fill_times_factor.hdr": ([], 2, True),
    "zero_border.hdr": ([], 2, True),
    "wild_band.hdr": ([17], 0, True),
    "spiked_band.hdr": ([17], 0, True),
    "edited_header.hdr": (WATER, 0, True),
    "reflectance_gain.hdr": ([], 0, True),
    "latin1.hdr": ([], 0, True),
    "camera.hdr": ([], 0, True),
    "beside.tif": ([], 0, True),
    "beside.hdr": ([], 0, True),
    "ENMAP01-L2A-X-SPECTRAL_IMAGE.TIF": (WATER, 2, True),
    "ENMAP01-L2A-X-METADATA.XML": (WATER, 2, True),
    "imagery_domain.tif": ([], 0, True),
    "internal_mask.tif": ([], 2, False),
    "isis.cub": ([], 2, True),
    "emit_l2a.nc": (WATER, 2, True),
    "neon.h5": ([], 2, True),
    "prisma_l2d.he5": ([], 2, True),
    "pace_l2.nc": ([], 2, True),
    "pds4.xml": ([], 0, False),
    "pds4.qub": ([], 0, False),
    "esri.bil": ([], 0, False),
    "esri.hdr": ([], 0, False),
    "ragged_bundles.mat": ([], 0, False),
    "pds3_by_sample.lbl": ([], 0, False),
    "pds3_65535.img": ([], 2, False),
    "pds3_unquoted.lbl": ([], 0, False),
}


@pytest.mark.parametrize("name", SCENES)
def test_scenes(cases, truth, name):
    dropped, border, has_wavelengths = SCENES[name]
    scene, kept = hf.read_scene(cases / name), np.delete(np.arange(24), dropped)
    assert scene.mask[border:].all() and not scene.mask[:border].any()
    assert scene.cube[:border].isnan().any(-1).all() and scene.quantity == "reflectance"
    np.testing.assert_allclose(scene.cube[border:], truth.cube[border:, :, kept], atol=1e-4)
    assert (scene.wavelengths is not None) == has_wavelengths
    if has_wavelengths:
        np.testing.assert_allclose(scene.wavelengths, truth.wavelengths[kept])
    part = hf.read_scene(cases / name, window="1:9,3:7", drop_bands="0-1")
    np.testing.assert_array_equal(part.cube, scene.cube[1:9, 3:7, 2:])


@pytest.mark.parametrize(
    ("name", "count", "names", "has_classes"),
    [
        ("rows_with_numeric_id.csv", 3, "soil leaf rock", True),
        ("field.sed", 1, "field", False),
        ("field.sig", 1, "field", False),
        ("field.asd", 1, "field", False),
        ("envi_plot.txt", 3, "soil leaf rock", False),
        ("metadata_rows.csv", 3, "soil leaf rock", False),
        ("class_rows.csv", 6, "soil leaf rock", True),
        ("many_spectra.csv", 36, "soil leaf rock", True),
        ("with_classes.sli", 6, "s0 s1 s2", True),
        ("other_suffix.lib", 3, None, False),
    ],
)
def test_libraries(cases, truth, name, count, names, has_classes):
    found = read_library(cases / name)
    assert found.spectra.shape == (count, 24) and names in (None, " ".join(found.names[:3]))
    assert found.groups == ("soil", "leaf", "rock") * (count // 3) * has_classes
    np.testing.assert_allclose(found.spectra[:3], truth.spectra[:count], atol=1e-4)
    np.testing.assert_allclose(found.wavelengths, truth.wavelengths)


def test_wild_values_and_zeroed_bands_are_gaps(cases, truth):
    wanted = truth.spectra[0].copy()
    wanted[17] = np.nan
    np.testing.assert_allclose(
        read_library(cases / "noisy_water_band.txt").spectra[0], wanted, atol=1e-4
    )
    soil = read_library(cases / "zeroed_bands.csv").resampled([1280], 80).spectra[0, 0]
    assert soil == pytest.approx(0.275, abs=0.002)


def test_scales(cases, truth, tmp_path):
    np.testing.assert_allclose(
        hf.read_scene(cases / "dark_percent.hdr").cube, truth.cube * 0.03, atol=1e-7
    )
    np.testing.assert_allclose(
        hf.read_scene(cases / "endmembers_in_counts.npz").endmembers, truth.spectra, atol=1e-6
    )
    assert read_library(cases / "percent_folder").spectra[:, 0] == pytest.approx([0.205, 0.017])
    for name, value in ("soil", 20), ("water", 0.5):
        (tmp_path / f"{name}.csv").write_text(f"nm,{name}\n400,{value}\n500,{value}")
    with pytest.raises(ValueError, match=r"soil\.csv is in percent, but .*water\.csv may be"):
        read_library(tmp_path)
    # Giving the number that the file now states itself does no harm.
    assert hf.read_scene(
        cases / "reflectance_gain.hdr", divisor=10_000
    ).cube.max() == pytest.approx(0.6)


def test_a_list_of_bad_bands_must_fit(cases):
    with pytest.raises(ValueError, match="23 flags in its list of bad bands for 24 bands"):
        hf.read_scene(cases / "short_bbl.hdr")


def test_a_class_map_is_a_truth(cases, truth, tmp_path):
    labels = truth.shares.argmax(-1) + 1
    labels[:2] = 0
    header = envi_file(
        tmp_path / "a", labels.astype("u1"), class_names=["none", "soil", "leaf", "rock"]
    )
    np.savez(tmp_path / "both.npz", cube=truth.cube, scene_gt=labels)
    for cube, file in [(cases / "cube.mat", each) for each in (cases / "class_map.mat", header)] + [
        (tmp_path / "both.npz", None)
    ]:
        scene = hf.read_scene(cube, file)
        assert scene.mask.equal(scene.abundances.isfinite().all(-1)) and scene.mask.sum() == 100
        np.testing.assert_array_equal(scene.abundances[2:], np.eye(3)[labels[2:] - 1])
    assert hf.read_scene(cases / "plain.hdr", header).names == ("soil", "leaf", "rock")
    assert hf.io.read_abundances(header).shape == (12, 10, 3)


def test_long_header_lines(truth, tmp_path):
    import rasterio

    centres = np.linspace(400, 2500, 1000)
    cube = np.repeat(truth.cube, 42, -1)[..., :1000].astype("f4")
    header = envi_file(tmp_path / "a", cube, "bip", wavelength=centres.tolist())
    first, *lines = header.read_text().splitlines()
    header.write_text("\n".join([first, *sorted(lines, key=len, reverse=True)]))
    scene = hf.read_scene(header)
    assert np.array_equal(scene.cube, cube) and np.array_equal(scene.wavelengths, centres)
    hf.write_scene(scene, tmp_path / "b.img")
    with (
        pytest.warns(rasterio.errors.NotGeoreferencedWarning),
        rasterio.open(tmp_path / "b.img") as image,
    ):
        assert float(image.tags(1000)["wavelength"]) == 2500
    assert hf.read_scene(tmp_path / "b.img") == scene


def test_an_xarray_says_where_its_bands_are(truth):
    cube = xarray.DataArray(np.moveaxis(truth.cube, -1, 0), dims=("band", "y", "x"))
    np.testing.assert_array_equal(hf.unmix.vca(cube, 3), hf.unmix.vca(truth.cube, 3))
    np.testing.assert_array_equal(
        *(hf.unmix.fcls(each, truth.spectra) for each in (cube, truth.cube))
    )
