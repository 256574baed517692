"""Layouts that no real file here has, written by each format's own library or from its specification."""

import gzip
import itertools

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import hsiforge as hf
from helpers import envi_file, matlab_7_3

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
UTM = rasterio.CRS.from_epsg(32611)
GRID = rasterio.Affine(30, 0, 500_000, 0, -30, 4_000_000)


def check(path, truth, border=0, placed=False, bands=slice(None), atol=1e-4, **options):
    with hf.io.open_scene(path, **options) as file:
        scene = file.read()
        if placed:
            assert file.placement["crs"] == UTM and file.placement["transform"].almost_equals(GRID)
    np.testing.assert_allclose(scene.cube[border:], truth.cube[border:, :, bands], atol=atol)
    np.testing.assert_allclose(scene.wavelengths, truth.wavelengths[bands], rtol=1e-6)
    assert scene.mask.sum() == 10 * (12 - border)
    return scene


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("axes", list(itertools.permutations(["y", "x", "band"])), ids="".join)
def test_cf_netcdf_in_any_order(truth, tmp_path, kind, axes):
    import netCDF4

    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=kind) as file:
        places = {"y": GRID.f - 15 - 30 * np.arange(12), "x": GRID.c + 15 + 30 * np.arange(10)}
        for name, values in (places | {"band": truth.wavelengths / 1000, "time": [0]}).items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        file["band"].units = "micrometer"
        file.createVariable("crs", "i4").crs_wkt = UTM.to_wkt()
        for name in "refl", "other":
            cube = file.createVariable(name, "i2", ("time", *axes), fill_value=-7)
            cube.setncatts({"scale_factor": 2e-5, "add_offset": 0.3, "grid_mapping": "crs"})
            values = np.ma.array(
                truth.cube, mask=np.broadcast_to(np.arange(12)[:, None, None] < 2, (12, 10, 24))
            )
            cube[0] = values.transpose([("y", "x", "band").index(axis) for axis in axes])
    with pytest.raises(ValueError, match="could be the cube"):
        hf.read_scene(tmp_path / "a.nc")
    check(tmp_path / "a.nc", truth, 2, True, variables={"cube": "refl"})


def test_aviris_3_tanager_and_neons_water_windows(truth, tmp_path):
    first = np.moveaxis(truth.cube, -1, 0).astype("f4")
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file["reflectance/reflectance"], file["reflectance/wavelength"] = first, truth.wavelengths
        file["aerosol_optical_thickness/aerosol_optical_thickness"] = np.ones((12, 10))
        mapping = file.create_dataset("transverse_mercator", data=0).attrs
        mapping.update(spatial_ref=UTM.to_wkt(), GeoTransform=" ".join(map(str, GRID.to_gdal())))
    check(tmp_path / "a.nc", truth, placed=True)

    with h5py.File(tmp_path / "b.h5", "w") as file:
        group = file.create_group("HDFEOS/GRIDS/HYP/Data Fields")
        group["surface_reflectance_uncertainty"] = first / 9
        cube = group.create_dataset(
            "surface_reflectance", data=first, chunks=(5, 5, 5), compression="gzip"
        )
        cube.attrs.update(wavelengths=truth.wavelengths, good_wavelengths=truth.good.astype("u1"))
        group["nodata_pixels"] = np.arange(120).reshape(12, 10) < 20
        group.parent.attrs["epsg_code"] = 32611
        file["HDFEOS INFORMATION/StructMetadata.0"] = (
            "UpperLeftPointMtrs=(500000.00,4000000.00)\n\tLowerRightMtrs=(500300.00,3999640.00)"
        )
    check(tmp_path / "b.h5", truth, 2, True, truth.good)

    with h5py.File(tmp_path / "c.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        group.attrs.update(
            Band_Window_1_Nanometers=[1320, 1445], Band_Window_2_Nanometers=[1790, 1955]
        )
        group["Reflectance_Data"] = (truth.cube * 10_000).round().astype("i2")
        group["Reflectance_Data"].attrs.update(Scale_Factor=10_000, Data_Ignore_Value=-9999)
        group["Metadata/Spectral_Data/Wavelength"] = truth.wavelengths
    check(tmp_path / "c.h5", truth, bands=truth.good)


def test_prismas_offset_and_map(cases, truth, tmp_path):
    (path := tmp_path / "a.he5").write_bytes((cases / "prisma_l2d.he5").read_bytes())
    with h5py.File(path, "a") as file:
        file.attrs.update(
            {
                f"L2Scale{part}{end}": at
                for part in ("Vnir", "Swir")
                for end, at in (("Min", 0.1), ("Max", 0.9))
            }
        )
        file.attrs.update(
            Epsg_Code=32611, Product_ULcorner_easting=500_015, Product_ULcorner_northing=3_999_985
        )
        file.attrs.update(Product_LRcorner_easting=500_285, Product_LRcorner_northing=3_999_655)
    lifted = type(truth)(cube=truth.cube + 0.1, wavelengths=truth.wavelengths)
    check(path, lifted, 2, True)


def test_desis_and_a_window_keeps_its_place(truth, tmp_path):
    counts = (truth.cube * 10_000).round().astype("i2")
    counts[:2] = -32768
    header = envi_file(
        tmp_path / "X-SPECTRAL_IMAGE",
        counts,
        wavelength=list(truth.wavelengths),
        data_gain_values=[1e-4] * 24,
    )
    header.with_suffix(".img").unlink()
    with rasterio.open(
        path := header.with_suffix(".TIF"), "w", "GTiff", 10, 12, 24, UTM, GRID, "int16"
    ) as image:
        image.write(np.moveaxis(counts, -1, 0))
    check(path, truth, 2, True)
    with hf.io.open_scene(header, window=[(2, 5), (1, 4)]) as file:
        assert file.placement["transform"] == rasterio.Affine(30, 0, 500_030, 0, -30, 3_999_940)


@pytest.mark.parametrize(
    ("storage", "axes"),
    [
        ("BAND_SEQUENTIAL", (2, 0, 1)),
        ("LINE_INTERLEAVED", (0, 2, 1)),
        ("SAMPLE_INTERLEAVED", (0, 1, 2)),
    ],
)
def test_an_attached_pds3_label_with_prefixes_and_an_invalid_constant(
    truth, tmp_path, storage, axes
):
    counts = (truth.cube * 10_000).round().astype(">i2")
    counts[:2, :, 5] = 777
    lines = counts.transpose(axes).reshape(12 * (24 if axes[0] == 2 else 1), -1)
    label = f"""PDS_VERSION_ID = PDS3 /* END */
        RECORD_BYTES = 1000  ^IMAGE = 3  NOTE = "END
        OBJECT = IMAGE"
        OBJECT = IMAGE  LINES = 12  LINE_SAMPLES = 10  BANDS = 24  LINE_PREFIX_BYTES = 3
          SAMPLE_TYPE = MSB_INTEGER  SAMPLE_BITS = 16  BAND_STORAGE_TYPE = {storage}
          SCALING_FACTOR = 1E-4  INVALID_CONSTANT = 16#309#  UNIT = "I/F"
          GROUP = BAND_BIN  BAND_BIN_CENTER = {tuple((truth.wavelengths / 1000).tolist())} <MICRON>  END_GROUP
        END_OBJECT = IMAGE
        END"""
    (tmp_path / "a.img").write_bytes(
        label.encode().ljust(2000) + b"".join(b"abc" + line.tobytes() for line in lines)
    )
    assert check(tmp_path / "a.img", truth, 2).quantity == "I/F"


def test_pds4_states_its_bands_and_constants(cases, truth, tmp_path):
    bins = "".join(
        f'<center_wavelength unit="micrometer">{each / 1000}</center_wavelength>'
        for each in truth.wavelengths
    )
    more = f"<Special_Constants><invalid_constant>0.777</invalid_constant></Special_Constants>{bins}</Array_3D"
    (tmp_path / "pds4.xml").write_text((cases / "pds4.xml").read_text().replace("</Array_3D", more))
    stored = np.moveaxis(truth.cube, -1, 0).astype("<f4")
    stored[3, :2] = 0.777
    stored.tofile(tmp_path / "pds4.qub")
    check(tmp_path / "pds4.xml", truth, 2)
    stored[1:].tofile(tmp_path / "pds4.qub")
    with pytest.raises(ValueError, match="cut short"):
        hf.read_scene(tmp_path / "pds4.xml")


def test_envis_units_band_names_and_compression(truth, tmp_path):
    cube = truth.cube.astype("f4")
    check(
        envi_file(
            tmp_path / "a",
            cube,
            wavelength=list(1e7 / truth.wavelengths),
            wavelength_units="Wavenumber",
        ),
        truth,
    )
    check(
        envi_file(
            tmp_path / "a", cube, band_names=[f"{each} Nanometers" for each in truth.wavelengths]
        ),
        truth,
    )
    header = envi_file(
        tmp_path / "a",
        cube,
        wavelength=list(range(5, 29)),
        wavelength_units="Index",
        file_compression=1,
    )
    (image := tmp_path / "a.img").write_bytes(gzip.compress(image.read_bytes()))
    assert hf.read_scene(header).wavelengths is None
    check(header, truth, wavelengths=truth.wavelengths)
    with pytest.raises(ValueError, match="not the bands' numbers"):
        hf.read_scene(header, wavelengths=header)


def test_an_isis_elevation_model_is_narrower_towards_the_pole(tmp_path):
    """Equirectangular, with pixels of a degree from 80° N down."""
    degree = 1_737_400 * np.pi / 180
    crs = rasterio.CRS.from_proj4("+proj=eqc +R=1737400 +units=m")
    with rasterio.open(
        tmp_path / "a.cub",
        "w",
        "ISIS3",
        4,
        60,
        1,
        crs,
        rasterio.Affine(degree, 0, 0, 0, -degree, 80 * degree),
        "float32",
    ) as image:
        image.write(np.ones((1, 60, 4), "f4"))
    across = degree * np.cos(np.radians(79.5 - np.arange(60)))
    np.testing.assert_allclose(
        hf.io.read_elevation(tmp_path / "a.cub")[1], np.c_[np.full(60, degree), across], rtol=1e-4
    )


def saved_as(kind, cube, folder):
    flat = {
        "Y": cube.reshape(-1, cube.shape[2], order="F").T,
        "nRow": cube.shape[0],
        "nCol": cube.shape[1],
    }
    centres = {"wl": np.arange(400.0, 400 + cube.shape[2])}
    if kind in ("bsq", "bil", "bip"):
        return envi_file(folder / "a", cube, kind)
    if kind.startswith("savez"):
        getattr(np, kind)(path := folder / "a.npz", Y=np.asfortranarray(cube), **centres)
    elif kind == "mat":
        scipy.io.savemat(path := folder / "a.mat", flat)
    elif kind == "mat 7.3":
        with matlab_7_3(path := folder / "a.mat") as file:
            file.create_dataset("Y", data=cube.T, chunks=(3, 2, len(cube)))
            file["wl"] = centres["wl"]
    else:
        with rasterio.open(
            path := folder / "b.tif",
            "w",
            "GTiff",
            *cube.shape[1::-1],
            cube.shape[2],
            dtype="float32",
            tiled=True,
            blockxsize=16,
            blockysize=16,
        ) as image:
            image.write(np.moveaxis(cube, -1, 0))
    return path


@pytest.mark.parametrize(
    "kind", ["bsq", "bil", "bip", "savez", "savez_compressed", "mat", "mat 7.3", "tiles"]
)
def test_any_window_step_and_blocks_give_the_same_values(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("hsiforge.io.formats.arrays._LARGE", 100)
    monkeypatch.setattr("hsiforge.io.lazy._MAPPED_BYTES", 5000)
    cube = np.random.default_rng(0).uniform(0.1, 0.9, (37, 41, 9)).astype("f4")
    path = saved_as(kind, cube, tmp_path)

    def spans(side):
        return st.lists(st.integers(0, side), min_size=2, max_size=2, unique=True).map(sorted)

    @given(spans(37), spans(41), st.integers(9, 9000))
    def check_window(rows, columns, values):
        wanted = cube[slice(*rows), slice(*columns), 1:]
        with hf.io.open_scene(path, window=(rows, columns), drop_bands=[0], order="column") as file:
            step = (window := file.thinned(values))[0].step
            np.testing.assert_array_equal(file.read(window).cube, wanted[::step, ::step])
            found = np.zeros_like(wanted)
            for place, part in file.blocks(max(values, 2000)):
                found[place] += part.cube.numpy()
        np.testing.assert_array_equal(found, wanted)

    check_window()
