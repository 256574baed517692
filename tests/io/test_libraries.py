import numpy as np
import pytest

from hsiforge.io import read_library

WAVELENGTHS, SPECTRA = [400, 550.5, 700], [[0.1, 0.25, 0.3], [0.5, 0.45, 0.015]]
CLEAN = "wavelength,dry grass,clay\n400,0.1,0.5\n550.5,0.25,0.45\n700,0.3,0.015\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Field spectra, May\n\n" + CLEAN + "\nmeasured at noon\n",
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",a note\n"),
        CLEAN.replace("clay", "clay,unmeasured").replace("5\n", "5,\n"),
        CLEAN.replace(",", " , ").replace("\n", ",,\n"),
        'WL "dry grass" clay\n0.4  0.1 0.5\n0.5505 0.25   0.45\n0.7 0.3 1.5E-2',
        "nm,dry grass (%),clay (%)\n400,10,50\n550.5,25,45\n700,30,1.5",
        "nm,dry grass,clay\n400,10,50\n550.5,25,45\n700,30,1.5",
        "nm,dry grass,clay\n400,10%,50%\n550.5,25%,45%\n700,30%,1.5%",
        ",Wavelength,dry grass,clay,sd\n0,400,0.1,0.5,9\n1,550.5,0.25,0.45,9\n2,700,0.3,0.015,9",
        "name,400,550.5,700\ndry grass,0.1,0.25,0.3\nclay,0.5,0.45,0.015",
        "id;lignin;name;X400;X550,5;X700;age\n7;1,5;dry grass;0,1;0,25;0,3;2\n8;;clay;0,5;0,45;0,015;1",
        "name,0.4,0.5505,0.7\nfwhm,9,9,9\ndry grass,0.1,0.25,0.3\nclay,0.5,0.45,0.015\nTotal,1,1,1",
        "File Name,dry grass,clay\nNumber,401,402\nLatitude,39.1,39.2\n" + CLEAN.partition("\n")[2],
        "Band,Center (um),dry grass,clay\n1,0.4,0.1,0.5\n2,0.5505,0.25,0.45\n3,0.7,0.3,0.015",
        "Name,dry grass,clay\n" + CLEAN.replace("dry grass,clay", "Reflectance,Reflectance"),
        "nm,Radiance,dry grass,clay\n400,900,0.1,0.5\n550.5,800,0.25,0.45\n700,700,0.3,0.015",
        "nm,dry grass,nm,clay\n400,0.1,400,0.5\n550.5,0.25,550.5,0.45\n700,0.3,700,0.015",
        CLEAN.replace("wavelength", "Wavenumber (cm-1)")
        .replace("400", "25000")
        .replace("550.5", repr(1e7 / 550.5))
        .replace("700", repr(1e7 / 700)),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (file := tmp_path / "spectra.CSV").write_bytes(text.encode())
    found = read_library(file)
    assert found.names == ("dry grass", "clay")
    np.testing.assert_allclose(found.wavelengths, WAVELENGTHS)
    np.testing.assert_allclose(found.spectra, SPECTRA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "O.25"), "line 3"),
        (CLEAN.replace("0.1,", "O.1,"), "line 2"),
        (CLEAN.replace("400,", "#N/A,"), "line 2"),
        (CLEAN.replace("700,", "7OO,"), "line 4"),
        (CLEAN[:-7], "line 4"),
        (CLEAN.replace(",", ";").replace("0.25", "0,25"), "both decimal points and commas"),
        (CLEAN.replace("0.", "500.").replace("55500.5", "550.5"), "give the divisor"),
        (CLEAN.replace("400,", "about 400,"), "line 2"),
        (CLEAN.replace("0.25,", "0,25,"), "line 3"),
        ("nm;a\n930;1\n1,010;1\n1,090;1", "separators of thousands"),
        ("name,400,5OO,600\na,0.1,0.2,0.3\nb,0.2,0.3,0.4", "headed '5OO'"),
        ("name,400,500,600\na,0.1,0.2,0.3\nb,0.2,0.3,0.4\nc,0.1", "line 4"),
        (",1001,1002,1003\n400,0.1,0.2,0.3\n500,0.2,0.3,0.4", "could be its wavelengths"),
        ("nm,a,nm,b\n400,0.1,410,0.2\n500,0.2,510,0.3", "different wavelengths"),
        ("nm,a (%),b\n400,10,0.2\n500,20,0.3", "only some columns"),
        ("nm,water\n400,1.7\n500,1.6\n600,0.6", "dark for percent"),
        ("a,b\n0.3,0.1\n0.2,0.4\n0.5,0.4", "not wavelengths"),
        ("only words", "no table"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, message):
    (file := tmp_path / "spectra.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_library(file)


def test_usgs_text_finds_its_wavelengths_and_a_folder_joins_spectra(tmp_path):
    (folder := tmp_path / "ChapterM").mkdir()
    (tmp_path / "splib07a_Wavelengths_ASD.txt").write_text(
        " splib07a Record=1: Wavelengths\n 0.4\n 0.5\n 0.6\n"
    )
    (folder / "a.txt").write_text(
        " splib07a Record=90: Acmite   AREF\n -1.2300000e+034\n 0.2\n 0.4\n"
    )
    (folder / "b.tab").write_text("3\n450 0.1 0.01\n550 0.3 0.01\n650 0.5 0.01\n\n 62231,42 bulk\n")
    found = read_library(folder)
    assert found.names == ("Acmite AREF", "b")
    np.testing.assert_allclose(found.wavelengths, [400, 450, 500, 550, 600, 650])
    np.testing.assert_allclose(
        found.spectra, [[np.nan, np.nan, 0.2, 0.3, 0.4, np.nan], [np.nan, 0.1, 0.2, 0.3, 0.4, 0.5]]
    )


@pytest.mark.parametrize(
    ("file", "shape", "name", "first"),
    [
        ("libraries/relab/bmr1ls101.tab", (1, 3424), "bmr1ls101", (1428.4, 0.18559)),
        ("libraries/relab/c1bf01.tab", (1, 224), "c1bf01", (320, 0.08862)),
        (
            "libraries/text_formats/ecostress/a.spectrum.txt",
            (1, 561),
            "Construction Concrete",
            (300, 0.0882),
        ),
        (
            "libraries/text_formats/ecostress/b.spectrum.txt",
            (1, 2151),
            "lichen off trees",
            (350, 0.01471),
        ),
        (
            "libraries/usgs1995/USGS_1995_Library.mat",
            (498, 224),
            "Acmite NMNH133746",
            (383.15, 0.0415862),
        ),
        (
            "libraries/splib07/rf77_splib07_1nm.npz",
            (77, 2151),
            "Engelmann-Spruce_ES-Needls-1_ASDFRa_AREF",
            (350, 0.0522333),
        ),
    ],
)
def test_published_libraries(data, file, shape, name, first):
    found = read_library(data / file)
    assert (found.spectra.shape, found.names[0]) == (shape, name)
    assert (found.wavelengths[0], found.spectra[0, 0]) == pytest.approx(first, rel=1e-5)
    assert np.nanmin(found.spectra) > -0.01 and np.nanmax(found.spectra) < 1.2


@pytest.mark.parametrize("suffix", [".sli", ".hdr"])
def test_an_envi_library_equals_spectrals_reading(data, suffix):
    from spectral.io import envi

    file = data / "envi/enmapbox/library_berlin.hdr"
    found, wanted = read_library(file.with_suffix(suffix)), envi.open(file)
    assert list(found.names) == wanted.names
    np.testing.assert_allclose(found.spectra, wanted.spectra / 10_000)
    np.testing.assert_allclose(found.wavelengths, 1000 * np.array(wanted.bands.centers))


def test_matlab_7_3(data):
    import h5py

    found = read_library(file := data / "libraries/scene_bundles/houston_bundles_v73.mat")
    with h5py.File(file) as stored:
        assert np.array_equal(found.spectra, stored["bundle"]) and set(found.groups) == set("12345")
