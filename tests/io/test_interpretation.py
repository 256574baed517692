"""Fill, wild values, scale, quantity and the choice of a part."""

import numpy as np
import pytest
import torch
import xarray
from hypothesis import given
from hypothesis import strategies as st

import hsiforge as hf
from helpers import envi_file
from hsiforge.io.mosaic import mosaic


@given(
    st.sampled_from([("f4", 1), ("f4", 100), ("i2", 10_000), ("f8", 10_000), ("i4", 1000)]),
    st.sampled_from([0, -1, -999, -9999, -32768, 32767, 9999]),
    st.integers(0, 9),
    st.sampled_from([None, 0, 7, 23]),
    st.booleans(),
)
def test_no_border_or_spiked_band_changes_the_rest(
    truth, tmp_path, kind, fill, border, spiked, stated
):
    (dtype, factor), bands = kind, np.arange(24)
    stored = truth.cube * factor
    stored[:border] = fill
    if spiked is not None:
        stored[-3:, ::3, spiked], bands = min(50 * factor, 32_000), np.delete(bands, spiked)
    fields = {"reflectance_scale_factor": factor} if stated else {}
    scene = hf.read_scene(
        envi_file(
            tmp_path / "a",
            (stored + 0.5 * ("i" in dtype) * (stored > 0) * (stored != fill)).astype(dtype),
            **fields,
        )
    )
    wanted = truth.cube[border:, :, bands]
    is_known = stated or factor == 1
    assert scene.quantity == ("reflectance" if is_known else "counts")
    assert scene.mask[border:].all() and not scene.mask[:border].any()
    np.testing.assert_allclose(
        scene.cube[border:], wanted / (1 if is_known else wanted.max()), atol=2e-3
    )


def test_a_rare_wild_value_masks_its_pixel_but_bright_ground_stays(jasper, tmp_path):
    cube = jasper.cube.numpy().copy()
    cube[3, 4, 50], cube[5, 6], cube[7, 8, 9] = 4000, 30, -20
    scene = hf.read_scene(envi_file(tmp_path / "a", cube))
    assert (~scene.mask).nonzero().tolist() == [[3, 4], [5, 6], [7, 8]]
    assert scene.cube[scene.mask].equal(jasper.cube[scene.mask])
    # Counts of dark water, with a boat thirty times as bright; and radiance, which falls steeply.
    water = np.broadcast_to(jasper.cube[0, 0] * 100, (20, 20, 198)).copy()
    water[9, 9] *= 30
    for counts in water, water * np.geomspace(300, 1, 198, dtype="f4"):
        scene = hf.read_scene(envi_file(tmp_path / "a", counts))
        assert scene.mask.all() and scene.cube.shape == water.shape


@pytest.mark.parametrize("fill", [3.2767, 65535])
def test_neither_scaled_fill_nor_many_wild_bands_become_the_scale(truth, tmp_path, fill):
    cube = truth.cube.astype("f4")
    cube[::2, :, 10:19] = 50
    cube[:8] = fill * np.linspace(1, 1.02, 24)
    scene = hf.read_scene(envi_file(tmp_path / "a", cube))
    assert scene.mask.sum() == 40 and scene.quantity == "reflectance"
    np.testing.assert_array_equal(scene.cube[8:], np.delete(cube[8:], np.s_[10:19], -1))


def test_signed_values_are_no_fill(truth, tmp_path):
    centred = ((truth.cube - truth.cube.mean((0, 1))) / truth.cube.std()).astype("f4")
    np.testing.assert_array_equal(
        hf.read_scene(envi_file(tmp_path / "a", centred), divisor=1).cube, centred
    )


def test_a_factor_that_may_be_left_over(truth, tmp_path):
    cube = truth.cube.astype("f4")
    assert np.array_equal(
        hf.read_scene(envi_file(tmp_path / "a", cube, reflectance_scale_factor=10_000)).cube, cube
    )
    with pytest.raises(ValueError, match="--divisor 100"):
        hf.read_scene(envi_file(tmp_path / "a", cube, reflectance_scale_factor=100))


def test_choosing_a_part(cases, truth):
    scene = hf.read_scene(
        cases / "truth.npz",
        window=np.s_[2:9, 4:],
        wavelength_range=(500, 2000),
        drop_bands="3,1300-1450nm",
    )
    bands = [1, 2, *range(4, 11), *range(13, 20)]
    for found, wanted in (
        (scene.cube, truth.cube[2:9, 4:, bands]),
        (scene.abundances, truth.shares[2:9, 4:]),
        (scene.endmembers, truth.spectra[:, bands]),
        (scene.wavelengths, truth.wavelengths[bands]),
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    value = np.float32(truth.cube[5, 5, 5])
    assert not hf.read_scene(cases / "plain.hdr", nodata=float(value)).mask[5, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": "0:13,0:5"}, "rows 0:13 do not lie within"),
        ({"window": "5"}, "rows and columns"),
        ({"wavelength_range": "0.4:2.5"}, "they run from 450 to 2290 nm"),
        ({"drop_bands": "20-24"}, "from 0 to 23"),
        ({"drop_bands": "0-23"}, "no band"),
        ({"quantity": "colour"}, "quantity must be one of"),
    ],
)
def test_a_wrong_choice_is_named(cases, options, message):
    with pytest.raises(ValueError, match=message):
        hf.read_scene(cases / "plain.hdr", **options)


@pytest.mark.parametrize("name", ["a.img", "a.tif", "a.npz", "a.mat"])
def test_an_export_states_its_quantity_and_a_part_keeps_its_truth(tmp_path, name):
    recipe = hf.Recipe.load(
        "regolith", size=(8, 9), mixing={"radiance_factor": True}, sensor={"stripes": 0.1}
    )
    hf.write_scene(scene := recipe.scene(0), tmp_path / name, pixel_endmembers=True)
    assert hf.read_scene(tmp_path / name) == scene and scene.quantity == "I/F"
    part = hf.read_scene(tmp_path / name, window="2:7,1:5", drop_bands=[0])
    assert part.gain.equal(scene.gain[1:5, 1:]) and part.incidence.equal(scene.incidence[2:7, 1:5])
    assert part.pixel_endmembers().equal(scene.pixel_endmembers()[2:7, 1:5, :, 1:])


def test_an_archive_knows_its_quantity(tmp_path):
    recipe = hf.Recipe.load("regolith", size=8, mixing={"radiance_factor": True})
    assert hf.write_archive(recipe, tmp_path / "a.zarr", 1, progress=False)[0].quantity == "I/F"


def test_to_xarray(tmp_path):
    recipe = hf.Recipe.load("samson", size=(6, 7), sensor={"snr": {"min": 20, "max": 30}})
    batch = recipe.scenes([0, 1]).to_xarray()
    assert batch.abundances.dims == ("scene", "y", "x", "material") and batch[
        "sensor.snr"
    ].shape == (2,)
    scene = recipe.scene(1).replace(quantity="albedo")
    xarray.testing.assert_equal(batch.isel(scene=1), one := scene.to_xarray())
    assert np.array_equal(one.abundances.sel(material="water"), scene.abundances[..., 2])
    one.to_netcdf(tmp_path / "a.nc")
    back = hf.read_scene(tmp_path / "a.nc")
    assert back.cube.equal(scene.cube) and back.quantity == "albedo"
    torch.testing.assert_close(back.wavelengths, scene.wavelengths)


def test_a_mosaic_has_whole_tiles_with_data_and_every_class(tmp_path):
    rows, columns = np.mgrid[1:301, 1:401] / 500
    cube, labels = np.stack([rows, columns, rows * columns], -1), np.ones((300, 400), "u1")
    cube[:, :200], labels[291:293, 391:393] = 0, 2
    np.save(tmp_path / "labels.npy", labels)
    with hf.io.open_scene(envi_file(tmp_path / "a", cube), tmp_path / "labels.npy") as file:
        tiles = mosaic(file, 15_000)
    assert tiles.mask.sum() > 5000 and tiles.mask.numel() <= 15_000
    assert tiles.abundances[tiles.mask][:, 1].sum() == 4
    places = (tiles.cube[..., :2] * 500).round()
    assert (places.diff(dim=0)[tiles.mask[1:] & tiles.mask[:-1]] == torch.tensor([1, 0])).all()
    assert (
        places.diff(dim=1)[tiles.mask[:, 1:] & tiles.mask[:, :-1]] == torch.tensor([0, 1])
    ).all()
