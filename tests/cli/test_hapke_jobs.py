"""The commands minerals, correct and fit-photometry, and the files of parameters that they take."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
import scipy.io

import hsiforge as hf
from hsiforge import hapke
from hsiforge.io.formats import gdal
from hsiforge.io.image_writer import write_image

BASALT = hf.Photometry(b=0.42, c=0.32, h=0.14, b0=0.16, roughness=25)
OPTIONS = "--b", 0.42, "--c", 0.32, "--h", 0.14, "--b0", 0.16, "--roughness", 25
CENTRES = np.linspace(450, 680, 5)


def rmse_in(printed):
    return float(re.search(r"RMSE against the truth: ([\d.]+)", printed)[1])


def columns(path, *names):
    with Path(path).open() as file:
        return np.array([[float(row[name]) for name in names] for row in csv.DictReader(file)])


def layers(path):
    with gdal.settings(), rasterio.open(path) as file:
        return file.read().transpose(1, 2, 0)


def write_folder(folder, names, centres, spectra):
    Path(folder).mkdir()
    for name, spectrum in zip(names, spectra, strict=True):
        np.savetxt(f"{folder}/{name}.txt", np.c_[centres, spectrum])


def test_the_nine_relab_mixtures_go_from_files_to_fractions(command, data):
    folder = data / "mixtures/relab_hapkecnn"
    cube, spectra, truth = (folder / f"{name}.mat" for name in ("Y_clean", "E", "A_true"))
    printed = command(
        "minerals", cube, "--endmembers", spectra, "--incidence", 30, "--truth", truth
    )
    assert rmse_in(printed) <= 0.02 and np.load("Y_clean-minerals.npy").shape == (60, 60, 3)

    cube, spectra, truth = (scipy.io.loadmat(path)[path.stem] for path in (cube, spectra, truth))
    samples, rows = np.unique(cube.reshape(-1, 461), axis=0, return_index=True)
    write_folder("samples", range(9), centres := np.linspace(300, 2600, 461), samples)
    write_folder("pure", "abc", centres, spectra.T)
    command("minerals", "samples", "--endmembers", "pure", "-o", "found.csv")
    gaps = columns("found.csv", *"abc") - truth.reshape(3, -1).T[rows]
    assert np.sqrt(np.square(gaps).mean()) <= 0.02


@pytest.mark.parametrize("radiance_factor", [False, True])
def test_a_simulated_scenes_mass_fractions_are_recovered(command, monkeypatch, radiance_factor):
    monkeypatch.setattr("hsiforge.io.mineral_files._BLOCK_VALUES", 30_000)
    recipe = hf.Recipe.load(
        "basalt", size=24, sensor={"snr": 45}, mixing={"radiance_factor": radiance_factor}
    )
    hf.write_scene(scene := recipe.scene(0), "a.tif")
    Path("grains.csv").write_text(
        "mineral,density,grain size (µm)\nOlivine,3.3,120\naugite,3.4,60\nplagioclase,2.7,80"
    )
    job = "minerals", "a.tif", "--endmembers", "a_endmembers.csv", *OPTIONS, "-o", "b.tif"
    printed = command(*job, "--properties", "grains.csv")
    gaps = layers("b.tif") - scene.mass_fractions.numpy()
    assert rmse_in(printed) == pytest.approx(np.sqrt(np.nanmean(gaps**2)), abs=1e-4)
    assert (
        rmse_in(printed) <= 0.01
        and "mass" in printed
        and layers("b_errors.tif").shape == (24, 24, 3)
    )
    assert "exists" in command(*job, fails=True)
    assert (
        command(*job, "--density", "2.7,3.4,3.3", "--grain-size", "80,60,120", "--overwrite")
        == printed
    )
    assert "has 2 values but there are 3" in command(
        *job, "--density", "1,2", "--overwrite", fails=True
    )


def test_a_cubes_few_minerals_are_found_in_a_large_library(command):
    hf.write_scene(scene := hf.Recipe.load("basalt", size=24, sensor={"snr": 40}).scene(0), "a.tif")
    Path("grains.csv").write_text("mineral,density\nolivine,396\naugite,204\nbytownite,216")
    printed = command(
        "minerals", "a.tif", "--endmembers", "usgs1995", *OPTIONS, "--properties", "grains.csv"
    )
    assert "3 of the 498 spectra" in printed
    gaps = layers("a-minerals.tif")[..., [1, 0, 2]] - scene.mass_fractions.numpy()
    assert np.sqrt(np.nanmean(gaps**2)) <= 0.01


def test_samples_are_searched_for_in_a_bundled_library_and_calibrated(command):
    library = hf.library.usgs1995()
    pure = library.select(
        library.rows(["Olivine KI3188 <60um", "Augite WS588", "Anorthite HS201.3B"])
    )
    mass = np.array([[0.5, 0.5, 0], [0, 0.3, 0.7], [0.2, 0.3, 0.5]])
    shares = hapke.cross_section_fractions(mass, [1, 2, 4])
    spectra = hapke.intimate(shares, hapke.albedo(pure.spectra, hapke.LABORATORY), hapke.LABORATORY)
    write_folder(
        "samples",
        "xyz",
        pure.wavelengths,
        spectra + 1e-5 * np.random.default_rng(0).normal(size=(3, 224)),
    )
    job = "minerals", "samples", "--endmembers", "usgs1995", "--overwrite"
    assert "x: olivine 0.667 ± 0.000, augite 0.333" in command(*job)
    np.testing.assert_allclose(columns("samples-minerals.csv", *pure.groups), shares, atol=2e-3)
    Path("known.csv").write_text("sample;augite (%);olivine (%);anorthite (%)\ny;30;;70\nx;50;50;0")
    command(*job, "--only", "olivine,augite,anorthite", "--calibrate", "known.csv")
    np.testing.assert_allclose(columns("samples-minerals.csv", *pure.groups), mass, atol=2e-3)
    assert "is for a cube" in command(*job, "--window", "0:2,0:2", fails=True)


@pytest.mark.parametrize("name", ["a.tif", "a.img", "a.npz", "a.mat", "a_emergence.tif"])
def test_exported_angles_are_read_back(command, name):
    scene = hf.Recipe.load("basalt", size=(9, 7)).scene(0)
    hf.write_scene(scene, cube := name.replace("_emergence", ""))
    np.testing.assert_array_equal(
        hf.io.read_angles(name).values(), [scene.incidence, scene.emergence, scene.azimuth]
    )
    wanted = hapke.intimate(scene.abundances, scene.albedos, hf.Geometry(40, 10, 20), BASALT)
    for angles in (), ("--angles", name):
        command(
            "correct", cube, *angles, *OPTIONS, "--to", 40, 10, 20, "-o", "b.npy", "--overwrite"
        )
        np.testing.assert_allclose(np.load("b.npy")[scene.mask], wanted[scene.mask], atol=1e-5)


def test_correction_on_m3s_facets(command, data):
    (label,) = (data / "missions/m3").glob("*.LBL")
    Path("moon.csv").write_text("b,c,bs0,hs,theta\n0.23,1.1,1.7,0.07,23.657")
    photometry, albedo = (
        hf.io.read_photometry("moon.csv"),
        np.full((5, 608, 4), [0.2, 0.3, 0.4, 0.5]),
    )
    np.save(
        "iof.npy",
        hapke.reflectance(albedo, hf.io.read_angles(label), photometry, radiance_factor=True),
    )
    command(
        "correct",
        "iof.npy",
        "--radiance-factor",
        "--angles",
        label,
        "--photometry",
        "moon.csv",
        "-o",
        "b.tif",
    )
    wanted = hapke.reflectance(albedo, hapke.LABORATORY, photometry, radiance_factor=True)
    assert np.nanstd(np.load("iof.npy")[..., 0]) > 1e-3 and hf.read_scene("b.tif").quantity == "I/F"
    np.testing.assert_allclose(layers("b.tif"), wanted, rtol=1e-4)


def test_correction_on_an_elevation_model(command, data):
    heights, spacing = hf.io.read_elevation(model := data / "dem/moon_dem.tif")
    geometry, lit = hf.terrain.illuminate(heights, spacing, (70, 100), (10, 0))
    albedo = np.float32([0.3, 0.6])
    np.save("cube.npy", hapke.reflectance(albedo, geometry, BASALT))
    light = "--elevation", model, "--sun", 70, 100, "--view", 10, 0
    command("correct", "cube.npy", *light, *OPTIONS, "--window", "200:260,100:150", "-o", "b.npy")
    wanted = np.where(
        lit[200:260, 100:150, None], hapke.reflectance(albedo, hapke.LABORATORY, BASALT), np.nan
    )
    np.testing.assert_allclose(np.load("b.npy"), wanted, rtol=1e-4)
    assert "go together" in command("correct", "cube.npy", *light[:2], "-o", "c.npy", fails=True)


def test_a_lunar_map_of_parameters_is_looked_up_by_place_and_wavelength(command, data):
    (path,) = (data / "missions/isis").glob("*wbhs*.cub")
    whole = hf.io.read_photometry(path, CENTRES)
    # Its cells are 32° wide, from 70° north and 0° east. These pixels' centres are west of that.
    rows, across = np.ix_([1, 1, 2], [9, 9, 10, 10])
    own = {
        k: hapke.per_band(v.values[rows, across])
        if isinstance(v, hapke.PerBand)
        else v[rows, across]
        for k, v in vars(whole).items()
        if k != "phase_function"
    }
    albedo = np.random.default_rng(0).uniform(0.1, 0.6, (3, 4, 5))
    cube = hapke.reflectance(
        albedo, hf.Geometry(50, 10, 0), hf.Photometry(**own, phase_function="double-hg-2012")
    )
    placement = {
        "crs": "+proj=longlat +R=1737400",
        "transform": rasterio.Affine(8, 0, -56, 0, -8, 22),
    }
    write_image(Path("a.tif"), cube, wavelengths=CENTRES, placement=placement)
    command(
        "invert", "a.tif", "--incidence", 50, "--emergence", 10, "--photometry", path, "-o", "b.npy"
    )
    np.testing.assert_allclose(np.load("b.npy"), albedo, atol=1e-5)
    assert "`correct` the cube" in command(
        "minerals",
        "a.tif",
        "--incidence",
        50,
        "--photometry",
        path,
        "--endmembers",
        "usgs",
        fails=True,
    )


def test_photometry_from_a_goniometers_table(command):
    i, e = (each.ravel() for each in np.meshgrid([0, 30, 60], np.arange(-70, 71, 10.0)))
    truth = hf.Photometry(
        hapke.per_band(np.linspace(-0.3, 0.2, 5)), roughness=15, phase_function="hg"
    )
    values = hapke.reflectance(
        np.linspace(0.2, 0.9, 5), hf.Geometry(i, abs(e), 180 * (e < 0)), truth
    )
    header = "incidence,emission,azimuth," + ",".join(map(str, CENTRES))
    np.savetxt("views.csv", np.c_[i, e, 0 * e, values], delimiter=",", header=header, comments="")
    command(
        "fit-photometry",
        "views.csv",
        "--phase-function",
        "hg",
        "--free",
        "b,roughness",
        "--by-band",
        "-o",
        "p.csv",
    )
    found = hf.io.read_photometry("p.csv")
    assert found.phase_function == "hg"
    np.testing.assert_allclose(found.b.values, truth.b.values, atol=1e-5)
    np.testing.assert_allclose(
        columns("p.csv", "wavelength (nm)", "roughness"), np.c_[CENTRES, [15] * 5], atol=1e-3
    )


@pytest.mark.parametrize(
    ("output", "by_band"), [("p.tif", True), ("p.img", True), ("p.tif", False)]
)
def test_a_fitted_map_of_regions_inverts_a_view(command, output, by_band):
    random, regions = np.random.default_rng(0), np.repeat([[1, 1, 1, 2, 2, 2]], 7, 0)
    truth = hf.Photometry.from_hapke_2012(0.1 + 0.1 * regions, 0.4 * regions, 1.5, 0.07)
    albedo, views = random.uniform(0.1, 0.9, (7, 6, 5)), []
    for view in range(4):
        angles = dict(
            zip(
                ("incidence", "emergence", "azimuth"), random.uniform(0, 70, (3, 7, 6)), strict=True
            )
        )
        write_image(
            Path(f"{view}.tif"),
            hapke.reflectance(albedo, hf.Geometry(**angles), truth),
            wavelengths=CENTRES,
        )
        np.savez(f"{view}.npz", **angles)
        views += [f"{view}.tif", "--angles", f"{view}.npz"]
    np.save("regions.npy", regions)
    known = "--phase-function", "double-hg-2012", "--b0", 1.5, "--h", 0.07, "--free", "b,c"
    job = "fit-photometry", *views, *known, "--regions", "regions.npy", *["--by-band"] * by_band
    command(*job, "-o", output)
    command("invert", *views[:3], "--photometry", output, "-o", "albedo.npy")
    np.testing.assert_allclose(np.load("albedo.npy"), albedo, atol=1e-4)
    command(*job, "-o", "p.csv")
    np.testing.assert_allclose(
        columns("p.csv", "region", "b", "c")[[0, -1]], [[1, 0.2, 0.4], [2, 0.3, 0.8]], atol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b,c\n0.2,1.1", "row 1 under the headings of p.csv: c must be from 0 to 1"),
        ("b,rougness\n0.2,20", "'rougness', which is none of"),
        ("b,c\n0.2,0.1\n0.3,0.1", "needs a column wavelength or name"),
        ("wavelength,b\n500,0.2\n600,", "b is '', not a number"),
        ("wavelength,b\n500,0.2\n500,0.3", "all differ"),
        ("b,b0\n0.2,1", "b0 does nothing without h"),
        ("b,hg1\n0.2,0.2", "two columns of b"),
        ("name;density;grain size\na;3,3;1.200\nb;2,7;80", "without a separator of thousands"),
        ("x,y\n1,2", "no row of headings"),
    ],
)
def test_faulty_tables_are_refused(command, text, message):
    Path("p.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        hf.io.read_photometry("p.csv")


@pytest.mark.parametrize(
    ("heading", "message"), [("1.500", "leap from 750"), ("1 500", "no wavelength")]
)
def test_a_table_of_views_loses_no_band_to_its_heading(command, heading, message):
    Path("a.csv").write_text(f"i;e;g;750;{heading}\n30;0;30;0,1;0,2\n40;0;40;0,1;0,2")
    assert message in command("fit-photometry", "a.csv", "-o", "b.csv", fails=True)


def test_a_spreadsheets_table_reads_like_a_clean_one(command):
    text = "Moon, highlands\r\n\r\nWavelength (µm);b;c;Bso;hs\r\n0,4;0,2;1,1;2;0,07\r\n0,8;0,3;0,9;1;0,07\r\n"
    Path("p.csv").write_text(text, encoding="utf-8-sig")
    found = hf.io.read_photometry("p.csv", [400, 600])
    assert (found.phase_function, found.h) == ("double-hg-2012", 0.07)
    np.testing.assert_allclose([found.c.values, found.b0.values], [[1.1, 1], [2, 1.5]])
