import json
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import torch

import hsiforge as hf
from hsiforge import runtime


def is_a_picture(path):
    return matplotlib.image.imread(path)[..., :3].std() > 0.1


@pytest.mark.slow
def test_train_then_generate_then_show(command, data):
    scene = data / "scenes/jasper/palsson/Jasper.mat"
    printed = command(
        "train",
        scene,
        "-o",
        "mine.safetensors",
        "--epochs",
        1,
        "--names",
        "$tree^$, water,dirt,_road",
    )
    assert "distance from the real scene: 0." in printed and is_a_picture("mine.realism.png")
    assert sorted(file.name for file in Path().iterdir()) == [
        "mine.realism.png",
        "mine.safetensors",
    ]
    assert "exists" in command("train", scene, "-o", "mine.safetensors", fails=True)
    assert "$tree^$, water, dirt, _road" in command("info", "mine.safetensors")

    settings = "--size", "16x12", "--seed", 2, "--snr", 30, "--set", "endmembers.truncation=0.4"
    assert "9 scenes of 16×12×198" in command(
        "generate", "mine.safetensors", "--count", 9, *settings, "-o", "a.zarr"
    )
    recipe = hf.Recipe.load(
        "mine.safetensors",
        size=(16, 12),
        seed=2,
        sensor={"snr": 30},
        endmembers={"truncation": 0.4},
    )
    assert hf.open_archive("a.zarr")[7] == recipe.scene(7)
    assert "9, 9 finished" in command("info", "a.zarr")
    command("show", "a.zarr", "--scene", 7)
    assert is_a_picture("a-7.png") and "exists" in command(
        "show", "a.zarr", "--scene", 7, fails=True
    )
    assert "no scene 9 among 9" in command("show", "a.zarr", "--scene", 9, fails=True)


@pytest.mark.parametrize(
    "source",
    ["crater", "scenes/urban/urban_crop_hysupp.mat", "geotiff/enmap_potsdam_tile_128_128.tif"],
)
def test_show_draws_recipes_and_real_scenes(command, data, source):
    command("show", data / source if "/" in source else source, "-o", "picture.png")
    assert is_a_picture("picture.png")


@pytest.mark.slow
def test_train_estimates_abundances_when_given_a_number_of_materials(command, data):
    arguments = (
        "train",
        data / "geotiff/enmap_potsdam_tile_128_128.tif",
        "--epochs",
        1,
        "--no-report",
        "-o",
        "a.safetensors",
    )
    assert "no abundances" in command(*arguments, fails=True)
    command(*arguments, "--materials", 3)
    assert hf.gan.load("a.safetensors").materials == 3


def test_version_and_short_help(command):
    assert command("--version") == f"hsiforge {hf.__version__}\n"
    assert command("generate", "-h") == command("generate", "--help")


def test_info(command):
    assert all(word in command("info") for word in (runtime.backend(), "threads", "CUDA"))
    assert "spruce" in command("info", "--library")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("generate jaspr -o a", "neither a file nor a preset"),
        ("generate jasper -o a --size big", "--size must be like 256"),
        ("generate jasper -o a --count 0", "count must be from 1"),
        ("generate jasper -o a --set sensor.snrr=3", "did you mean 'snr'"),
        ("train none.mat -o a.safetensors", "none.mat does not exist"),
        ("train none.mat -o a.mat", "must end in .safetensors"),
        ("invert none.npy --emergence 5 -o a.npy", "give either --incidence"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(command, arguments, message):
    assert message in command(*arguments.split(), fails=True)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("output", ["albedo.npy", "albedo.tif", "albedo.img"])
def test_invert_recovers_albedos_block_by_block_and_counts_failures(command, monkeypatch, output):
    monkeypatch.setattr("hsiforge.io.inversion._BLOCK_VALUES", 1000)
    random = np.random.default_rng(0)
    albedo, (incidence, emergence, azimuth) = (
        random.random((13, 11, 20)),
        70 * random.random((3, 13, 11)),
    )
    cube = hf.hapke.reflectance(
        albedo, hf.Geometry(incidence, emergence, azimuth), hf.Photometry(b=0.3, roughness=20)
    )
    cube[0, 0, :3], cube[12, 5, 0], incidence[6, 6] = 1.9, np.nan, 95
    np.save("cube.npy", cube)
    np.savez("angles.npz", incidence=incidence, emergence=emergence, azimuth=azimuth)
    arguments = (
        "invert",
        "cube.npy",
        "--angles",
        "angles.npz",
        "--b",
        0.3,
        "--roughness",
        20,
        "-o",
        output,
    )
    printed = command(*arguments)
    assert "3 of 2,860 values had no solution" in printed and "21 more" in printed
    albedo[0, 0, :3] = albedo[12, 5, 0] = albedo[6, 6] = np.nan
    np.testing.assert_allclose(hf.read_scene(output).cube, albedo, atol=1e-5)
    assert "exists" in command(*arguments, fails=True)
    command(*arguments, "--clip", "--overwrite")
    assert (hf.read_scene(output).cube[0, 0, :3] == 1).all()


@pytest.mark.parametrize("output", ["albedo.img", "albedo.tif"])
def test_invert_keeps_an_envi_cubes_scale_and_wavelengths(command, data, output):
    source = data / "scenes/jasper/envi/jasperRidge2_R198.hdr"
    command("invert", source, "--incidence", 30, "-o", output)
    real, found = hf.read_scene(source), hf.read_scene(output)
    np.testing.assert_allclose(
        hf.hapke.reflectance(found.cube, hf.Geometry(30)),
        real.cube.where(real.cube >= 0, np.nan),
        atol=1e-5,
    )
    np.testing.assert_allclose(found.wavelengths, real.wavelengths)


def test_invert_refuses_counts_and_its_own_input(command):
    np.save("cube.npy", np.full((4, 4, 4), 2500, "u2"))
    assert "give the divisor" in command(
        "invert", "cube.npy", "--incidence", 30, "-o", "a.npy", fails=True
    )
    assert "an input too" in command(
        "invert", "cube.npy", "--incidence", 30, "-o", "cube.npy", "--overwrite", fails=True
    )
    assert [file.name for file in Path().iterdir()] == ["cube.npy"]


def test_verify_finds_and_repairs(command):
    job = "generate", "samson", "--size", 8, "--count", 3, "--compress", "-o", "a.zarr"
    assert "part 1/2" in command(*job, "--shard", "1/2")
    assert "3 of 3 scenes" in command("verify", "a.zarr", fails=True)
    command(*job, "--shard", "0/2")
    assert "match their checksums" in command("verify", "a.zarr")
    next(Path("a.zarr/mask").glob("c.*")).unlink()
    assert "unfinished or damaged" in command("verify", "a.zarr", fails=True)
    assert "is missing" in command("verify", "a.zarr", "--repair")
    assert "from 0 to 1" in command(*job, "--shard", "2/2", fails=True)


def test_a_setting_inside_a_number_is_refused_by_name(command):
    settings = "--set", "sensor=1", "--set", "sensor.snr=30"
    assert "sensor.snr" in command("generate", "samson", *settings, "-o", "a.zarr", fails=True)


def test_export_unmix_and_evaluate(command):
    command(
        "generate",
        "samson",
        "--size",
        24,
        "--count",
        2,
        "--set",
        "sensor.snr={min=30,max=50}",
        "-o",
        "a.zarr",
    )
    assert "2 scenes" in command("export", "a.zarr", "-o", "all", "--format", "hysupp")
    assert "exists" in command("export", "a.zarr", "-o", "all", "--format", "hysupp", fails=True)
    command("export", "a.zarr", "--scene", 1, "-o", "one.img")
    scene = hf.open_archive("a.zarr")[1]

    np.save("bare.npy", scene.cube)
    assert "--materials" in command("unmix", "bare.npy", fails=True)
    assert "reconstruction RMSE" in command(
        "unmix", "one.hdr", "--endmembers", "one_endmembers.sli"
    )
    maps = hf.io.read_abundances("one-unmixed/abundances.img")
    torch.testing.assert_close(maps, hf.unmix.fcls(scene.cube, scene.endmembers))
    assert "spectral angle" in command(
        "unmix", "all/scene-1.mat", "--method", "nfindr+scls", "-o", "blind"
    )
    library = hf.io.read_library("blind/endmembers.csv")
    assert library.names == scene.names and hf.metrics.match(library.spectra, scene.endmembers) == [
        0,
        1,
        2,
    ]

    Path("own_method.py").write_text(
        "def first(cube, materials):\n    return cube[0, :materials]\n"
    )
    methods = "-m", "vca,own_method:first", "-m", "own_method.py:first"
    assert "a.zarr: vca" in command("evaluate", "a.zarr", "all/scene-0.mat", *methods, "--seeds", 2)
    lines = Path("scores.csv").read_text().splitlines()
    assert (
        len(lines) == 1 + 3 * 3 * 2
        and lines[0].endswith("sensor.snr")
        and "failed" not in "".join(lines)
    )
    assert "Against sensor.snr" in Path("scores.html").read_text()
    assert "every run failed" in command(
        "evaluate", "a.zarr", "-m", "math:sin", "-o", "bad", fails=True
    )


def test_bench(command):
    assert "of limit" in command("bench", "--size", 8, "--bands", 16, "--rounds", 1, "-o", "speed")
    timings = json.loads(Path("speed.json").read_text())["timings"]
    assert len(timings) == 12 and all(timing["share"] > 0 for timing in timings)
    assert is_a_picture("speed.png")
    assert "limit" in command("bench", "--size", 30000, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "samson", "--count", "many", "-o", "a"], "--count"),
        (["generate", "samson"], "--output"),
        (["nothing"], "nothing"),
        (["generate", "samson", "-o", "no-such-scheme://a"], "no-such-scheme"),
        (["verify", "a.zarr"], "does not exist"),
        (["reproduce", "hapke"], "palsson or marrero"),
    ],
)
def test_a_wrong_command_is_one_line(command, arguments, message):
    assert message in command(*arguments, fails=True)


def test_an_archive_is_a_recipe_and_is_mended_and_exported_whole(command):
    command(
        "generate", "samson", "--size", 8, "--dtype", "float16", "--field", "labels", "-o", "a.zarr"
    )
    assert "3 scenes" in command("generate", "a.zarr", "--count", 3, "-o", "a.zarr")
    Path("a.zarr/zarr.json").write_text("")
    assert "--repair" in command("verify", "a.zarr", fails=True)
    assert "all 3 scenes" in command("verify", "a.zarr", "--repair")
    Path("a.zarr/sources/npz/c/0").unlink()
    assert "--recipe" in command("verify", "a.zarr", "--repair", fails=True)
    command("verify", "a.zarr", "--repair", "--recipe", "samson", "--size", 8)
    command("export", "a.zarr", "--scene", 2, "--pixel-endmembers", "-o", "two.img")
    assert hf.read_scene("two.hdr") == hf.open_archive("a.zarr")[2]
