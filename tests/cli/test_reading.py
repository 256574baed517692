"""The commands on users' files."""

import re
from pathlib import Path

import numpy as np
import pytest
import typer

import hsiforge as hf
import hsiforge_cli
from helpers import envi_file

CASES = Path(__file__).parents[1] / "io/cases"
TRUTH = dict(np.load(CASES / "truth.npz"))


def unmixed(command, cube, library, *options):
    printed = command("unmix", cube, "--endmembers", library, "-o", "out", "--overwrite", *options)
    return hf.io.read_abundances(re.search(r"wrote (\S+),", printed)[1])


@pytest.mark.parametrize(
    ("cube", "library", "options"),
    [
        ("plain.hdr", "counts_library.csv", ["--library-divisor", 10_000]),
        ("plain.hdr", "shorter_library.csv", []),
        ("edited_header.hdr", "several_arrays.mat", ["--variable", "spectra=A"]),
        ("spiked_band.hdr", "zeroed_bands.csv", ["--wavelength-range", "500:2200"]),
    ],
)
def test_known_spectra_give_the_true_shares(command, cube, library, options):
    found = unmixed(command, CASES / cube, CASES / library, *options)
    np.testing.assert_allclose(found, TRUTH["shares"], atol=5e-4)


def test_classes_give_a_map_each(command):
    found = unmixed(command, CASES / "plain.hdr", CASES / "many_spectra.csv")
    np.testing.assert_allclose(found, TRUTH["shares"], atol=0.05)


@pytest.mark.parametrize("factor", [10_000, 3333])
def test_known_spectra_give_counts_their_scale(command, factor):
    header = envi_file("a", (TRUTH["cube"] * factor).round().astype("i2"))
    np.testing.assert_allclose(
        unmixed(command, header, CASES / "envi_plot.txt"), TRUTH["shares"], atol=1e-3
    )
    header = envi_file("a", (TRUTH["cube"] * factor * np.geomspace(5, 0.01, 24) ** 2).astype("f4"))
    assert "--divisor" in command(
        "unmix", header, "--endmembers", CASES / "envi_plot.txt", fails=True
    )


@pytest.mark.parametrize(
    ("library", "options"),
    [
        ("libraries/tables/basic_endmember_library.csv", ["--library-divisor", 10_000]),
        ("libraries/tables/excel_csv_example.csv", []),
        ("envi/enmapbox/library_berlin.sli", []),
        ("libraries/usgs1995/USGS_1995_Library.mat", []),
    ],
)
def test_published_libraries_unmix_a_real_cube(command, data, library, options):
    cube = data / "geotiff/enmap_potsdam_tile_128_128.tif"
    printed = command(
        "unmix", cube, "--endmembers", data / library, "--window", "0:8,0:8", "-m", "nnls", *options
    )
    assert float(re.search(r"reconstruction RMSE\s+(\S+)", printed)[1]) < 0.06


@pytest.mark.parametrize("name", ["a.hdr", "a.npy"])
def test_a_large_scene_is_unmixed_in_blocks(command, monkeypatch, name):
    monkeypatch.setattr("hsiforge_cli.unmix._SAMPLED_VALUES", 1000)
    monkeypatch.setattr("hsiforge_cli.unmix._BLOCK_VALUES", 700)
    envi_file("a", TRUTH["cube"]), np.save("a.npy", np.asfortranarray(TRUTH["cube"]))
    found = unmixed(command, name, CASES / "envi_plot.txt", "--window", "1:,2:")
    np.testing.assert_allclose(found, TRUTH["shares"][1:, 2:], atol=5e-4)
    assert "one in 2 rows" in command("unmix", name, "--materials", 3, "-o", "blind")
    spectra = hf.io.read_library("blind/endmembers.csv").spectra
    maps = hf.io.read_abundances(next(Path("blind").glob("abundances.[in]*")))
    np.testing.assert_allclose(maps, hf.unmix.fcls(TRUTH["cube"], spectra), atol=1e-4)


def test_quantities_are_not_mixed(command):
    settings = {"kind": "intimate", "radiance_factor": True}
    scene = hf.Recipe(
        {
            "size": 6,
            "endmembers": {"kind": "library", "names": ["siderite", "illite"]},
            "mixing": settings,
            "geometry": {"incidence": 60},
        }
    ).scene(0)
    hf.write_scene(scene, "iof.tif")
    command("invert", "iof.tif", "--incidence", 60, "-o", "albedo.img")
    albedo = hf.read_scene("albedo.img")
    assert albedo.quantity == "albedo"
    np.testing.assert_allclose(albedo.cube, scene.abundances @ scene.albedos, atol=1e-4)
    assert "is albedo" in command(
        "invert", "albedo.img", "--incidence", 60, "-o", "b.img", fails=True
    )
    assert "is albedo but the spectra are reflectance" in command(
        "unmix", "albedo.img", "--endmembers", "iof_endmembers.csv", fails=True
    )
    command("unmix", "albedo.img", "--materials", 2, "-o", "blind")
    unmixed(command, "albedo.img", "blind/endmembers.csv")
    assert "is I/F but the spectra are albedo" in command(
        "unmix", "iof.tif", "--endmembers", "blind/endmembers.csv", fails=True
    )
    hf.write_scene(scene.replace(quantity="reflectance"), "factor.npz")
    assert "not I/F" in command(
        "invert", "factor.npz", "--radiance-factor", "--incidence", 60, "-o", "b.img", fails=True
    )


def test_invert_keeps_bad_bands_in_place_and_spares_its_inputs(command):
    np.savez(
        "angles.npz",
        incidence=(angles := np.arange(120.0).reshape(12, 10) / 2),
        emergence=0 * angles,
        azimuth=0 * angles,
    )
    command(
        "invert",
        CASES / "emit_l2a.nc",
        "--angles",
        "angles.npz",
        "--window",
        "3:9,2:",
        "--drop-bands",
        0,
        "-o",
        "a.npy",
    )
    wanted = hf.hapke.albedo(np.where(TRUTH["good"], TRUTH["cube"], np.nan), hf.Geometry(angles))
    np.testing.assert_allclose(np.load("a.npy"), wanted[3:9, 2:, 1:], atol=1e-5)
    for end in "lbl", "img":
        Path(f"pds3_65535.{end}").write_bytes((CASES / f"pds3_65535.{end}").read_bytes())
    assert "an input too" in command(
        "invert",
        "pds3_65535.lbl",
        "--incidence",
        9,
        "-o",
        "pds3_65535.img",
        "--overwrite",
        fails=True,
    )


def test_info_says_how_a_file_is_read(command):
    printed = " ".join(command("info", CASES / "neon.h5", "--drop-bands", "1300-1450nm").split())
    for words in (
        "12×10×24 int16",
        "12×10×22",
        "11-12 (1330-1410 nm)",
        "10000, as the file states",
        "83.3% usable",
    ):
        assert words in printed
    assert "with wild values  17 (1810 nm)" in command("info", CASES / "spiked_band.hdr")
    assert "soil (2), leaf (2), rock (2)" in command("info", CASES / "with_classes.hdr")
    assert "3×24" in command("info", CASES / "several_arrays.mat", "--variable", "spectra=A")


def test_every_option_that_reading_suggests_exists():
    texts = (file.read_text() for file in Path(hf.io.__file__).parent.rglob("*.py"))
    suggested = {name for text in texts for name in re.findall(r"--[a-z][a-z-]+", text)}
    commands = typer.main.get_command(hsiforge_cli.app).commands
    own = dict.fromkeys(["--angles", "--angle-bands", "--third"], "invert") | {
        "--pixel-endmembers": "export"
    }
    assert "--library-divisor" in suggested
    for option in suggested:
        with_libraries = ["unmix", "evaluate", "info", "export", "train"]
        others = [] if "library" in option else ["show", "invert", "reproduce"]
        for name in [own[option]] if option in own else with_libraries + others:
            assert any(option in each.opts for each in commands[name].params), (name, option)


def test_a_recipe_is_not_offered_an_option_that_its_command_lacks(command):
    Path("a.toml").write_text(
        f'[endmembers]\nkind = "library"\npath = "{CASES}/counts_library.csv"'
    )
    assert "give the divisor that" in command("generate", "a.toml", "-o", "a.zarr", fails=True)
    assert "divisor (--library-divisor)" in command(
        "info", CASES / "counts_library.csv", fails=True
    )


def test_bands_of_noise_do_not_rule_the_unmixing(command, data):
    command("unmix", data / "missions/neon/ex.h5", "--materials", 3, "-o", "out")
    found = hf.io.read_library("out/endmembers.csv")
    assert found.spectra.max() < 0.8  # 1.6 with them
    kept = found.wavelengths
    assert len(kept) > 385 and not ((kept > 1835) & (kept < 1900)).any()
    for name in (
        "jasper/palsson/Jasper.mat",
        "samson/palsson/Samson.mat",
        "urban/urban_crop_hysupp.mat",
    ):
        assert "noise" not in command("info", data / "scenes" / name)


def test_unrelated_spectra_give_counts_no_scale(command, data):
    cube, library = data / "scenes/samson/envi/samson_1.img", data / "libraries/field/darwin.sed"
    assert "give divisor (--divisor)" in command("unmix", cube, "--endmembers", library, fails=True)
    np.save(
        "counts.npy",
        hf.read_scene(jasper := data / "scenes/jasper/palsson/Jasper.mat", divisor=1).cube,
    )
    wanted = hf.unmix.fcls((real := hf.read_scene(jasper)).cube, real.endmembers)
    np.save("spectra.npy", real.endmembers)
    np.testing.assert_allclose(unmixed(command, "counts.npy", "spectra.npy"), wanted, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("truth", ["library", "endmembers", "classes"])
def test_train_takes_any_kind_of_truth(command, jasper, truth):
    centres, part = np.linspace(400, 2400, 33), np.s_[:40, 20:60]
    envi_file("a", jasper.cube[part][..., ::6].numpy(), wavelength=list(centres))
    spectra = jasper.endmembers[:, ::6].numpy()
    if truth == "library":  # of classes, in counts, without the first bands
        rows = [
            [name, *(own[2:] * factor)]
            for factor in (9000, 11_000)
            for name, own in zip(jasper.names, spectra, strict=True)
        ]
        np.savetxt("b.csv", [["class", *centres[2:]], *rows], "%s", ",")
        options, names = ["--endmembers", "b.csv", "--library-divisor", 10_000], jasper.names
    elif truth == "endmembers":
        np.savez("b.npz", M=spectra, names=jasper.names)
        options, names = ["--truth", "b.npz"], jasper.names
    else:
        shares, labels = jasper.abundances[part].max(-1)
        np.save("b.npy", (labels + 1) * (shares > 0.5))
        options, names = ["--truth", "b.npy"], tuple(f"class {n}" for n in range(1, 5))
    command("train", "a.hdr", *options, "--epochs", 1, "--no-report", "-o", "a.safetensors")
    generator = hf.gan.load("a.safetensors")
    assert generator.names == names and generator.bands == (31 if truth == "library" else 33)
    angles = hf.metrics.spectral_angle(generator.endmembers(), spectra[:, -generator.bands :])
    assert angles.max() < 0.3 and "layout learned" in " ".join(
        command("info", "a.safetensors").split()
    )
