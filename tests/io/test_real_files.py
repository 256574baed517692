"""Missions' and field spectrometers' own files, against other readers."""

import csv
import zipfile

import numpy as np
import pytest
import rasterio
from spectral.io import envi

import hsiforge as hf
from hsiforge.io import read_library

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def assert_reads_as(path, wanted, **options):
    """`wanted` has all the file's bands, and NaN for no data. Gives the closed file."""
    with hf.io.open_scene(path, **options) as file:
        np.testing.assert_allclose(file.read().cube, wanted[..., file.bands], rtol=1e-6)
        assert np.isnan(np.delete(wanted, file.bands, -1)).all()
        return file, file.placement


def test_emit_and_neon_against_netcdf(data):
    import netCDF4

    path = next(data.glob("missions/emit/*.nc"))
    with netCDF4.Dataset(path) as file:
        _, placement = assert_reads_as(path, file["reflectance"][:].filled(np.nan))
    assert not placement  # its transform is that of another grid
    with netCDF4.Dataset(path := data / "missions/neon/ex.h5") as file:
        group = file["SJER/Reflectance"]
        found, placement = assert_reads_as(path, group["Reflectance_Data"][:].filled() / 10_000)
        np.testing.assert_array_equal(
            found.wavelengths, group["Metadata/Spectral_Data/Wavelength"][:]
        )
    assert placement["crs"].to_epsg() == 32611
    assert placement["transform"][:6] == (1, 0, 257_000, 0, -1, 4_112_000)


@pytest.mark.filterwarnings("ignore::UserWarning")  # of the files that the crops lack
@pytest.mark.parametrize(
    ("label", "name", "quantity"),
    [
        ("missions/crism/CDR*.LBL", "IMAGE", "reflectance"),
        ("missions/crism/T0897*.LBL", "IMAGE", "I/F"),
        ("crism/*.lbl", "IMAGE", "counts"),
        ("missions/m3/*.LBL", "RDN_IMAGE", "radiance"),
        ("missions/m3/*.LBL", "OBS_IMAGE", "counts"),
    ],
)
def test_pds3_against_pdr(data, tmp_path, label, name, quantity):
    import pdr

    # The crops' labels were saved again in mixed case, which pdr does not read.
    for file in (path := next(data.glob(label))).parent.iterdir():
        (tmp_path / file.name.upper()).write_bytes(
            file.read_bytes().upper() if file == path else file.read_bytes()
        )
    stored = np.array(pdr.read(str(tmp_path / path.name.upper()))[name], np.float32)
    stored = np.moveaxis(
        stored.reshape((70, 1, 64) if "CDR" in label else (-1, *stored.shape[-2:])), 0, -1
    )
    stored[(stored == 65535) | (np.abs(stored) > 1e30)] = np.nan
    assert assert_reads_as(path, stored, variables={"cube": name})[0].quantity == quantity


def test_m3s_angles_are_those_on_its_facets(data):
    image = next(data.glob("missions/m3/*OBS*"))
    stored = np.fromfile(image, "<f4").reshape(5, 10, 608)
    for path in image, next(data.glob("missions/m3/*.LBL")):
        i, e, psi = np.radians(hf.io.read_angles(path).values())
        np.testing.assert_allclose(np.cos(i), stored[:, 9], atol=1e-4)
        phase = np.degrees(np.arccos(np.cos(i) * np.cos(e) + np.sin(i) * np.sin(e) * np.cos(psi)))
        np.testing.assert_allclose(phase, stored[:, 4], atol=0.05)


def test_crisms_table_gives_the_wavelengths(data, tmp_path):
    """The crop has one band; this has as many as its table."""
    label, table = (next(data.glob(f"missions/crism/{name}")) for name in ("T0897*.LBL", "*.tab"))
    assert hf.read_scene(label).wavelengths is None
    text = label.read_text().replace("LINES ", "BANDS = 72\nLINES ", 1)
    (tmp_path / "a.lbl").write_text(
        "\n".join(line for line in text.splitlines() if line.split() != ["BANDS", "=", "1"])
    )
    (tmp_path / table.name).write_bytes(table.read_bytes())
    band = np.fromfile(label.with_suffix(".IMG"), "<f4")
    np.tile(band, 72).tofile(tmp_path / label.with_suffix(".IMG").name)
    listed = np.loadtxt(table, delimiter=",")[:, 2]
    np.testing.assert_array_equal(hf.read_scene(tmp_path / "a.lbl").wavelengths, listed)


def test_isis_parameters_stay_as_they_are(data):
    with rasterio.open(path := next(data.glob("missions/isis/*.cub"))) as image:
        file, placement = assert_reads_as(
            path, np.moveaxis(image.read(masked=True).filled(np.nan), 0, -1)
        )
        assert placement["transform"] == image.transform
    assert np.unique(file.wavelengths).tolist() == [321, 360, 415, 566, 604, 643, 689]


def test_enmaps_own_metadata(data, tmp_path):
    with zipfile.ZipFile(next(data.glob("missions/enmap/*.zip"))) as archive:
        xml = archive.extract(next(n for n in archive.namelist() if n.endswith(".XML")), tmp_path)
    counts = np.random.default_rng(0).integers(1, 5000, (218, 4, 5)).astype("i2")
    counts[:, 0] = 0
    with rasterio.open(
        xml.replace("METADATA.XML", "SPECTRAL_IMAGE.TIF"), "w", "GTiff", 5, 4, 218, dtype="int16"
    ) as image:
        image.write(counts)
    wanted = np.moveaxis(np.where(counts > 0, counts / 10_000, np.nan), 0, -1)
    file, _ = assert_reads_as(xml, wanted)
    assert (file.wavelengths[0], file.stated.widths[0]) == (423.03, 6.93)


@pytest.mark.parametrize(
    "name",
    [
        "aea",
        "aea_compressed",
        "envi_rgbsmall_bil",
        "envi_rgbsmall_bip",
        "envi_rgbsmall_bsq",
        "uint16_envi_bigendian",
    ],
)
def test_envi_against_gdal(data, name):
    path = next(each for each in data.glob(f"envi/gdal/{name}.*") if each.suffix != ".hdr")
    with rasterio.open(path) as image:
        wanted = np.moveaxis(image.read(), 0, -1).astype(float)
        wanted[~wanted.any(-1) & (image.count > 1)] = np.nan
        _, placement = assert_reads_as(path, wanted, divisor=1)
        assert placement == {"crs": image.crs, "transform": image.transform}


def test_jasper_against_spectral_and_wavelengths_in_tags(data):
    header = data / "scenes/jasper/envi/jasperRidge2_R198.hdr"
    assert_reads_as(header, np.array(envi.open(header)[:, :]))
    tagged = (hf.read_scene(each) for each in sorted(data.glob("geotiff/wavelength_tags/*")))
    assert [scene.wavelengths.tolist() for scene in tagged] == [[500], [400, 500]]


def assert_spectra(found, centres, wanted):
    """But for what is wild, or zeroed."""
    gaps = np.isnan(found.spectra)
    assert not ((wanted[gaps] > 0) & (wanted[gaps] <= 2)).any() and gaps.mean() < 0.2
    np.testing.assert_allclose(found.spectra[~gaps], wanted[~gaps], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(found.wavelengths, centres)


def test_asd_against_its_own_programs_export(data):
    centres, values = np.loadtxt(
        data / "libraries/field/ribb00001.asd.txt", delimiter=";", skiprows=1
    ).T
    for name in "ribb00001.asd", "ribb00001.asd.txt":
        assert_spectra(read_library(data / "libraries/field" / name), centres, values[None])
    assert len(read_library(data / "libraries/field").names) == 8


@pytest.mark.parametrize(
    "name",
    [
        "1566060_09506_working.sed",
        "darwin.sed",
        "250527_0942_R001_T002-de.sig",
        "HR.020824.0000.sig",
    ],
)
def test_field_files_against_their_last_column(data, name):
    lines = (path := data / "libraries/field" / name).read_text().replace(",", ".").splitlines()
    table = np.loadtxt([line for line in lines if line.strip()[:1].isdigit()])
    assert_spectra(read_library(path), table[:, 0], table[None, :, 3] / 100)


def test_tables_against_the_csv_module(data):
    def rows_of(name):
        with (path := data / "libraries/tables" / name).open(encoding="utf-8-sig") as file:
            return path, list(csv.reader(file))

    path, rows = rows_of("excel_csv_example.csv")  # which says percent of fractions
    numbers = np.array([[cell or "nan" for cell in row[34:-1]] for row in rows], float)
    assert_spectra(found := read_library(path, classes="age"), numbers[0], numbers[1:])
    assert (found.names[0], found.groups[:2]) == ("BAPI_1_Old", ("Old", "Young"))
    path, rows = rows_of("basic_endmember_library.csv")
    numbers = np.array([row[1:] for row in rows], float)
    assert_spectra(found := read_library(path, divisor=10_000), numbers[0], numbers[1:] / 10_000)
    assert found.groups == tuple(row[0] for row in rows[1:])
    path, rows = rows_of("Spectral_Space_3.csv")
    numbers = np.array(rows[15:], float).T
    assert_spectra(found := read_library(path), numbers[0], numbers[1:])
    assert found.names == ("bog_pine.000",)
