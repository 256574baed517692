"""Stages that users write."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import xarray

import hsiforge as hf
from helpers import samson
from hsiforge.stages import Field, Stage, setting
from hsiforge.stages.stage import KNOWN
from menu import EXAMPLE, from_menu


def noiseless(**changes):
    return samson(**changes, sensor={"snr": "inf"})


@pytest.fixture(autouse=True)
def forgotten_afterwards():
    before = dict(KNOWN)
    yield
    KNOWN.clear()
    KNOWN.update(before)


def assert_same_however_made(recipe):
    whole = recipe.scenes([4, 7, 2])
    assert whole.pick(1) == recipe.scene(7)
    for at, make in enumerate(recipe.strips(7, 8)):
        assert make().pick(0) == make().pick(0) == whole.pick(1).rows(slice(8 * at, 8 * at + 8))


def test_the_example_follows_its_formula_and_draws_its_own_numbers():
    clear, hazy = (noiseless(**more).scenes(range(200)) for more in ({}, {"haze": {"depth": 0.3}}))
    passed = hazy.transmittance[:, None, None]
    torch.testing.assert_close(hazy.cube, clear.cube * passed + 0.3 * (1 - passed))
    exponents = -(hazy.transmittance[:, 0].log() / -0.3).log() / (hazy.wavelengths[0] / 550).log()
    assert 1 < exponents.min() < 1.05 and 1.95 < exponents.max() < 2
    parcels = samson(abundances={"kind": "parcels", "side": 5}).scene(0, fields=["labels"])
    assert (
        parcels.parcel.unique().numel()
        == 16
        == (parcels.parcel * 3 + parcels.labels).unique().numel()
    )


def test_the_plainest_stage_has_ranges_strips_and_random_numbers():
    """It uses its setting as a number, NumPy, and the whole image, and says none of that."""

    class Flip(Stage):
        table = "flip"
        reads = ("cube",)
        writes = ("cube", Field("speckle", ("y", "x")), Field("before", ("y", "x", "band")))
        power: float = setting(1.0, gt=0)

        def run(self, batch):
            speckle = batch.normal_map() - batch.normal_map()
            cube = np.flip(batch["cube"].numpy(), 1) * float(self.power)
            return {"cube": cube, "speckle": speckle, "before": batch["cube"]}

    recipe = samson(flip={"power": {"min": 0.5, "max": 2}}, sensor={"snr": 20, "blur": 1.0})
    assert_same_however_made(recipe)
    batch = noiseless(flip={"power": {"min": 0.5, "max": 2}}).scenes(range(30))
    torch.testing.assert_close(
        batch.cube, batch.before.flip(1) * batch.drawn["flip.power"].float().view(-1, 1, 1, 1)
    )
    assert batch.speckle.std() == pytest.approx(2**0.5, rel=0.03)


def test_a_stage_with_a_halo_and_a_survey():
    class Adjacency(Stage):
        table, after = "adjacency", "optics"
        reads = writes = ("cube",)
        halo = 1

        def survey(self, batch):
            return torch.stack([strip["cube"].amax((1, 2, 3)) for strip in batch.strips()]).amax(0)

        def run(self, batch):
            cube = batch["cube"]
            return {
                "cube": (cube + torch.cat([cube[:, 1:], cube[:, -1:]], 1))
                / batch.surveyed.view(-1, 1, 1, 1)
            }

    assert_same_however_made(samson(adjacency={}, sensor={"blur": 2.0, "snr": 30}))


def test_own_endmembers_and_files_go_into_an_archive(tmp_path):
    class Ramps(Stage):
        table, kind = "endmembers", "ramps"
        writes = ("endmembers",)
        path: str
        _spectra: np.ndarray

        def setup(self, plan):
            self._spectra = plan.source("ramps", lambda: {"all": np.load(self.path)})["all"]
            plan.names = ("up", "down")
            plan.set_spectra(np.arange(500.0, 600, 10))

        def run(self, batch):
            return {"endmembers": self._spectra}

    np.save(tmp_path / "ramps.npy", np.linspace([0, 1], [1, 0], 10).T)
    recipe = samson(
        endmembers={"kind": "ramps", "path": tmp_path / "ramps.npy"}, sensor={"bands": [520, 560]}
    )
    assert_same_however_made(recipe)
    hf.write_archive(recipe, tmp_path / "a.zarr", 1)
    (tmp_path / "ramps.npy").unlink()
    scene = hf.Recipe.load(tmp_path / "a.zarr").scene(3)
    assert scene == recipe.scene(3) and scene.names == ("up", "down")
    torch.testing.assert_close(scene.cube, scene.abundances @ scene.endmembers)


def test_a_stage_changes_the_per_pixel_endmembers_that_are_mixed():
    class Wet(Stage):
        table, after, halo = "wet", "endmembers", 0
        reads = writes = ("pixel_endmembers",)

        def run(self, batch):
            return {"pixel_endmembers": batch["pixel_endmembers"] * batch.uniform_map(3, 1)}

    class Dry(Stage):
        table, after = "dry", "endmembers"
        reads = writes = ("endmembers",)

    assert_same_however_made(samson(wet={}, sensor={"blur": 1.0, "snr": 30}))
    scene = noiseless(wet={}).scene(0)
    torch.testing.assert_close(scene.cube, hf.mix(scene.abundances, scene.pixel_endmembers()))
    assert scene.cube.mean() / samson().scene(0).cube.mean() == pytest.approx(0.5, abs=0.05)
    with pytest.raises(ValueError, match="must change pixel_endmembers too"):
        samson(dry={})


def test_they_run_in_their_place_whatever_the_order_of_the_tables():
    order = []
    for name, place in (
        ("b", "mixing"),
        ("a", "mixing"),
        ("c", "a"),
        ("d", "abundances"),
        ("e", "sensor"),
    ):

        class Marker(Stage):
            table, after = name, place
            writes = (Field(f"mark_{name}"),)

            def run(self, batch):
                order.append(self.table)
                return {f"mark_{self.table}": 1.0}

    samson(e={}, b={}, c={}, d={}, a={}).scene(0)
    assert order == list("dacbe")
    with pytest.raises(ValueError, match="c runs after 'a'"):
        samson(c={})


@pytest.mark.parametrize(
    ("members", "made", "message"),
    [
        (
            {},
            lambda s, b: {"cube": b["cube"][..., :3]},
            r"cube of mine must have shape \[1, 20, 20, 156\]",
        ),
        ({}, lambda s, b: {}, "did not give cube"),
        ({}, lambda s, b: b["cube"], "must return its fields by name"),
        ({}, lambda s, b: {"cube": b["cube"], "mask": 1}, "not among its writes"),
        ({}, lambda s, b: {"cube": b["scale"]}, "list it in reads"),
        ({"reads": ("albedos",)}, None, "which no stage before it writes"),
        ({"writes": ("depth",)}, None, "declare it as a Field"),
        ({"writes": (Field("finished"),)}, None, "that name is taken"),
        ({"writes": (Field("cube", ("y",)),)}, None, "that name is taken"),
        ({"fixed": ("level",)}, None, "mine.level must be the same in every scene"),
        (
            {"batched": True},
            lambda s, b: {"cube": b["cube"] if s.level else 0},
            "through batch.each",
        ),
        ({"setup": lambda s, plan: plan.set_spectra(None, 3)}, None, "must rewrite"),
        (
            {"writes": ("abundances",)},
            lambda s, b: {"abundances": b["cube"][..., :3]},
            "must sum to 1",
        ),
    ],
)
def test_a_mistake_is_named(members, made, message):
    given = {
        "table": "mine",
        "reads": ("cube",),
        "writes": ("cube",),
        "run": made or Stage.run,
        "level": 1.0,
    }
    type(
        "Mine",
        (Stage,),
        given | members | {"__annotations__": {"level": float}, "__module__": __name__},
    )
    with pytest.raises((ValueError, TypeError, LookupError), match=message):
        samson(mine={"level": {"min": 1, "max": 2}}).scenes([0, 1])


def test_a_name_that_is_taken_is_refused():
    for names in {"table": "abundances", "kind": "field"}, {"table": "haze"}, {"table": "sensor"}:
        with pytest.raises(TypeError, match="is taken"):
            type("Mine", (Stage,), names | {"__module__": __name__})


def test_a_declaration_is_not_taken_for_a_setting():
    with pytest.raises(TypeError, match="leave out its annotation"):

        class Mine(Stage):
            table: str = "mine"


def test_an_archive_opens_without_its_stages_and_runs_none(tmp_path):
    recipe = from_menu("own", 12)
    hf.write_archive(recipe, tmp_path / "a.zarr", 2, fields=["clean"])
    wanted = recipe.scene(1, fields=["clean"])
    del KNOWN["haze", None], KNOWN["abundances", "parcels"]
    archive = hf.open_archive(tmp_path / "a.zarr")
    torch.testing.assert_close(archive[1].fields(), wanted.fields(), rtol=0, atol=0)
    assert not archive.verify() and hf.SceneDataset(archive)[1]["parcel"].equal(wanted.parcel)
    assert xarray.open_zarr(tmp_path / "a.zarr").transmittance.dims == ("scene", "band")
    hf.write_scene(archive[1], tmp_path / "a.tif")
    assert hf.read_scene(tmp_path / "a.tif").transmittance.equal(wanted.transmittance)
    with pytest.raises(ValueError, match="must be imported first"):
        archive[1].pixel_endmembers()


@pytest.mark.parametrize(
    "tables", [{"trap": {}}, {"trap.Stage": {}}, {"abundances": {"kind": "trap:Stage"}}]
)
def test_a_recipe_imports_nothing_that_it_names(tables, tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="must be imported first"):
        samson(**tables)


def test_an_installed_stage_is_found(tmp_path, monkeypatch):
    (tmp_path / "plug.py").write_text(
        "from hsiforge.stages import Stage\nclass Dim(Stage):\n table = 'dim'\n reads = writes = ('cube',)\n"
        " def run(self, batch): return {'cube': batch['cube'] / 2}"
    )
    (info := tmp_path / "plug-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1")
    (info / "entry_points.txt").write_text("[hsiforge.stages]\ndim = plug:Dim")
    monkeypatch.syspath_prepend(tmp_path)
    assert noiseless(dim={}).scene(0).cube.equal(noiseless().scene(0).cube / 2)


@pytest.mark.slow
def test_the_command_imports_a_file_and_dask_workers_get_its_stages(tmp_path):
    from distributed import LocalCluster

    arguments = "generate", "samson", "--size", "20", "--set", "haze.depth=0.2", "--import", EXAMPLE
    with LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster:
        more = (
            "--scheduler",
            cluster.scheduler_address,
            "--field",
            "clean,labels",
            "-o",
            tmp_path / "a",
        )
        subprocess.run([sys.executable, "-m", "hsiforge", *arguments, *more], check=True)
    assert hf.open_archive(tmp_path / "a")[0] == samson(haze={"depth": 0.2}).scene(
        0, fields=["clean", "labels"]
    )
    assert (
        json.loads((tmp_path / "a/zarr.json").read_text())["attributes"]["recipe"]["haze"]["depth"]
        == 0.2
    )
