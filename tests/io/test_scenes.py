import zipfile

import numpy as np
import pytest
import scipy.io
import torch
from scipy import ndimage

import hsiforge as hf
from helpers import matlab_7_3
from hsiforge.io import read_abundances
from hsiforge.io.wavelengths import read_wavelengths

RANDOM = np.random.default_rng(0)
MAPS = np.exp(25 * ndimage.gaussian_filter(RANDOM.normal(size=(20, 30, 3)), (3, 3, 0)))
MAPS /= MAPS.sum(-1, keepdims=True)
SPECTRA = RANDOM.uniform(0.1, 0.7, (3, 40))
CUBE = MAPS @ SPECTRA


def by_column(image):
    return image.reshape(-1, image.shape[-1], order="F").T


def by_row(image):
    return image.reshape(-1, image.shape[-1]).T


def saved(folder, variables, name="scene.mat"):
    scipy.io.savemat(folder / name, variables)
    return folder / name


LAYOUTS = {
    "zhu": {
        "V": by_column(CUBE),
        "A": by_column(MAPS),
        "M": SPECTRA.T,
        "nRow": np.uint8(20),
        "nCol": np.uint8(30),
    },
    "palsson": {"Y": by_column(CUBE), "S_GT": MAPS, "GT": SPECTRA, "lines": 20, "cols": 30},
    "palsson by rows": {"Y": by_row(CUBE), "S_GT": MAPS, "GT": SPECTRA, "lines": 20, "cols": 30},
    "hysupp": {"Y": by_row(CUBE), "A": by_row(MAPS), "E": SPECTRA.T, "H": 20, "W": 30},
    "upper case": {"CUBE": CUBE, "ABUNDANCES": MAPS, "ENDMEMBERS": SPECTRA},
    "other names": {"img3": CUBE, "fractions": np.moveaxis(MAPS, -1, 0), "sig": SPECTRA.T},
    "image and flat truth": {"Y": CUBE, "A": by_row(MAPS).T, "M": SPECTRA},
    "transposed truth": {"Y": CUBE, "A": MAPS.swapaxes(0, 1), "M": SPECTRA},
    "size from the truth": {"Y": by_column(CUBE).T, "S_GT": MAPS, "GT": SPECTRA},
    "bands first": {"Y": np.moveaxis(CUBE, -1, 0), "A": MAPS, "M": SPECTRA},
    "counts": {"Y": (CUBE * 10_000).round().astype("u2"), "A": MAPS, "M": SPECTRA},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_scene(tmp_path, layout):
    scene = hf.read_scene(saved(tmp_path, LAYOUTS[layout]))
    for found, wanted in (scene.cube, CUBE), (scene.abundances, MAPS), (scene.endmembers, SPECTRA):
        np.testing.assert_allclose(found, wanted, atol=6e-5)


def test_real_layouts_agree(data, jasper):
    folder = data / "scenes"
    assert jasper.names == ("tree", "water", "dirt", "road") and jasper.cube.max() == pytest.approx(
        5437 / 5000
    )
    assert hf.read_scene(folder / "jasper/palsson/Jasper.mat") == jasper.replace(names=None)
    envi = hf.read_scene(
        folder / "jasper/envi/jasperRidge2_R198.hdr", folder / "jasper/zhu/end4.mat"
    )
    torch.testing.assert_close(2 * envi.cube.abs(), jasper.cube)  # the .mat lost the signs
    assert torch.equal(envi.abundances, jasper.abundances) and envi.wavelengths[0] == pytest.approx(
        399.37
    )

    samson = hf.read_scene(folder / "samson/zhu/samson_1.mat", folder / "samson/zhu/end3.mat")
    for other in "palsson/Samson.mat", "y_a_m_m1/samson_dataset.mat":
        assert hf.read_scene(folder / "samson" / other) == samson.replace(names=None)
    angles = torch.cosine_similarity(samson.cube, samson.abundances @ samson.endmembers, -1).acos()
    assert angles.mean().rad2deg() == pytest.approx(2.3, abs=0.1)
    torch.testing.assert_close(
        hf.read_scene(folder / "samson/envi/samson_1.img").cube.clamp(min=0), samson.cube
    )

    urban = hf.read_scene(folder / "urban/urban_crop_hysupp.mat")
    whole = read_abundances(folder / "urban/zhu_truth/end4_groundTruth.mat")
    torch.testing.assert_close(urban.abundances, whole[:80, 186:286])
    assert urban.names == ("asphalt", "grass", "tree", "roof")


def test_bands_with_no_data_are_dropped(data):
    scene = hf.read_scene(data / "geotiff/enmap_potsdam_tile_128_128.tif")
    assert scene.cube.shape == (32, 32, 218) and len(scene.wavelengths) == 218
    assert scene.mask.sum() == 32 * 32 - 1  # one pixel is 0 in every band
    assert 0.3 < scene.cube[scene.mask].max() < 1


def test_bad_pixels_are_masked(tmp_path):
    cube, maps = CUBE.copy(), MAPS.copy()
    cube[1, 2, 5], cube[3, 4], maps[5, 6] = np.nan, -1.23e34, 0
    scene = hf.read_scene(saved(tmp_path, {"Y": cube, "A": maps}))
    assert (~scene.mask).nonzero().tolist() == [[1, 2], [3, 4], [5, 6]]


def test_options_settle_what_a_file_leaves_open(tmp_path):
    path = saved(tmp_path, {"one": by_row(CUBE) * 7, "two": by_row(CUBE) * 9})
    with pytest.raises(ValueError, match="one or two could be the cube"):
        hf.read_scene(path)
    with pytest.raises(ValueError, match="does not say how its 600 pixels form an image"):
        hf.read_scene(path, variables={"cube": "two"})
    scene = hf.read_scene(
        path,
        variables={"cube": "two"},
        size=(20, 30),
        order="row",
        divisor=9,
        wavelengths=np.linspace(0.4, 2.5, 40),
    )
    np.testing.assert_allclose(scene.cube, CUBE, atol=1e-6)
    assert scene.wavelengths[0] == 400


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"A": MAPS}, "holds no cube"),
        ({"Y": CUBE, "A": 100 * MAPS}, "do not sum to 1"),
        ({"Y": CUBE, "A": MAPS[1:]}, "of another scene"),
        ({"Y": by_row(CUBE), "H": 21, "W": 30}, "600 pixels, not 21×30"),
    ],
)
def test_what_does_not_fit_is_named(tmp_path, variables, message):
    with pytest.raises(ValueError, match=message):
        hf.read_scene(saved(tmp_path, variables))


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_cut_file_is_named(tmp_path, kept):
    path = saved(tmp_path, LAYOUTS["zhu"])
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"scene\.mat is damaged"):
        hf.read_scene(path)


def test_envi_bad_bands_no_data_and_a_cut_image(tmp_path):
    stored = (CUBE[..., :3] * 1000).astype(">i2")
    stored[2, 3] = -99
    (tmp_path / "a.img").write_bytes(stored.tobytes())
    (tmp_path / "a.hdr").write_text(
        "ENVI\nsamples = 30\nlines = 20\nbands = 3\ndata type = 2\ninterleave = bip\nbyte order = 1\n"
        "data ignore value = -99\nReflectance Scale Factor = 1000\nbbl = {1, 0, 1}\nwavelength = {0.5, 0.6, 0.7}\n"
    )
    scene = hf.read_scene(tmp_path / "a.hdr")
    assert scene.wavelengths.tolist() == [500, 700] and (~scene.mask).nonzero().tolist() == [[2, 3]]
    np.testing.assert_allclose(scene.cube[0], CUBE[0, :, :3:2], atol=1e-3)
    (tmp_path / "a.img").write_bytes(stored.tobytes()[:-10])
    with pytest.raises(ValueError, match="cut short"):
        hf.read_scene(tmp_path / "a.img")


@pytest.mark.parametrize(
    "text",
    [
        "400\n500.5\n600\n",
        "\ufeffBand centres\r\n\r\nnm\r\n400\r\n\r\n500.5\r\n600",
        "400; 500.5;600",
        '"0.4","0.5005","0.6"',
        "band;Wavelength;FWHM\n;nm;nm\n1;400;9\n2;500,5;9\n3;600;9",
        "400,,\n500.5,,\n600,,\n,,\n",
    ],
)
def test_wavelengths_as_people_save_them(tmp_path, text):
    (tmp_path / "bands.txt").write_text(text, newline="")
    np.testing.assert_allclose(read_wavelengths(tmp_path / "bands.txt"), [400, 500.5, 600])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400,5\n500,5\n", "decimal commas"),
        ("400\nabc\n", "line 2"),
        ("blue\n", "no table of numbers"),
        ("1\n2\n3\n", "bands' numbers"),
    ],
)
def test_ambiguous_wavelengths_are_refused(tmp_path, text, message):
    (tmp_path / "bands.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_wavelengths(tmp_path / "bands.txt")


@pytest.fixture(scope="module")
def made():
    return hf.Recipe.load("samson", size=(30, 41), sensor={"snr": 40}).scene(0)


def test_a_struct_with_unusual_names_and_a_truth_on_all_the_sensors_bands(made, tmp_path):
    kept, wide = np.arange(3, 159), np.pad(made.endmembers.numpy(), ((0, 0), (2, 5)))
    struct = {
        "reflectances": made.cube.numpy(),
        "fractions": made.abundances.permute(2, 0, 1).numpy(),
    }
    scipy.io.savemat(tmp_path / "a.mat", {"scene": struct, "M": wide.T, "slctBnds": kept})
    found = hf.read_scene(tmp_path / "a.mat")
    for name in "cube", "abundances", "endmembers":
        torch.testing.assert_close(getattr(found, name), getattr(made, name))


def test_matlab_7_3(made, tmp_path):
    with matlab_7_3(tmp_path / "a.mat") as file:
        file["Y"], file["A"] = made.cube.numpy().T, made.abundances.numpy().T
    assert torch.equal(hf.read_scene(tmp_path / "a.mat").cube, made.cube)


def test_a_bare_array_with_its_bands_first_is_noticed(made, tmp_path, caplog):
    np.save(file := tmp_path / "a.npy", made.cube)
    assert torch.equal(hf.read_scene(file).cube, made.cube) and not caplog.text
    for cube in made.cube, made.cube[:, :30]:
        np.save(file, cube.permute(2, 0, 1))
        assert torch.equal(hf.read_scene(file).cube, cube) and "[bands, height" in caplog.text
    assert hf.read_scene(file, size=(156, 30), divisor=1).cube.shape[:2] == (156, 30)


@pytest.mark.slow
def test_small_and_noisy_arrays_are_read_the_right_way_round_or_refused(jasper, tmp_path):
    random, outcomes = np.random.default_rng(0), []
    for _ in range(50):
        (height, width), (top, left) = random.integers(8, 33, 2), random.integers(0, 68, 2)
        cube = jasper.cube[
            top : top + height, left : left + width, :: random.choice([2, 4, 8])
        ].numpy()
        cube = cube + random.normal(0, cube.mean() * random.choice([0.01, 0.1, 0.3]), cube.shape)
        for stored in cube, np.moveaxis(cube, -1, 0):
            np.save(tmp_path / "a.npy", stored)
            try:
                with hf.io.open_scene(tmp_path / "a.npy") as file:
                    outcomes.append("right" if file.stated.image.shape == cube.shape else "wrong")
            except ValueError as error:
                outcomes.append("refused" if "--size" in str(error) else "wrong")
    assert outcomes.count("wrong") <= 1 and outcomes.count("right") >= 90


def test_tiled_laboratory_mixtures_and_a_pds3_image_without_its_label_named(data):
    folder = data / "mixtures/relab_hapkecnn"
    for truth in None, folder / "A_true.mat":
        assert hf.read_scene(folder / "Y_clean.mat", truth).cube.shape == (60, 60, 461)
    image, label = (hf.io.read_angles(next(data.glob(f"crism/*.{end}"))) for end in ("img", "lbl"))
    np.testing.assert_array_equal(image.incidence, label.incidence)


def test_a_header_that_asks_for_an_absurd_size_is_refused(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**5, 10**5, 200)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("Y.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with matlab_7_3(tmp_path / "a.mat") as file:
        file.create_dataset("Y", header["shape"], "f4", chunks=(1, 1, 200))
    with pytest.raises(ValueError, match="cut short"):
        hf.read_scene(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="over the limit"):
        hf.read_scene(tmp_path / "a.mat")


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("order", [0, 1])
def test_envi_as_spectral_writes_it_with_an_offset_bad_bands_and_no_data(
    made, tmp_path, interleave, order
):
    from spectral.io import envi

    counts = (made.cube.numpy() * 10_000).round().astype(np.int16)
    counts[2, 3] = -9999
    fields = {
        "wavelength": list(range(4000, 4156)),
        "wavelength units": "Angstroms",
        "bbl": [0] + [1] * 155,
        "data ignore value": -9999,
        "reflectance scale factor": 10_000,
    }
    envi.save_image(
        str(header := tmp_path / "a.hdr"),
        counts,
        interleave=interleave,
        byteorder=order,
        metadata=fields,
    )
    header.write_text(header.read_text().replace("header offset = 0", "header offset = 7"))
    (image := tmp_path / "a.img").write_bytes(b"skip me" + image.read_bytes())
    for path in header, image:
        found = hf.read_scene(path)
        assert (~found.mask).nonzero().tolist() == [[2, 3]] and found.wavelengths[
            0
        ] == pytest.approx(400.1)
        assert (found.cube - made.cube[..., 1:])[found.mask].abs().max() < 6e-5
