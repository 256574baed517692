"""What holds for every stage: a scene is the same however it is made."""

import pickle
import typing

import pytest
import torch

import hsiforge as hf
from benchmarks.ranges import RANGES, with_setting, write_inputs
from hsiforge.core.fields import DTYPES
from hsiforge.ops import native
from hsiforge.stages.order import ORDER
from hsiforge.stages.stage import KNOWN, is_built_in
from hsiforge.stages.tables import Table
from menu import MENU, NAMES, from_menu, requested

BUILT_IN = {
    each for each in (*ORDER, *KNOWN.values()) if isinstance(each, type) and is_built_in(each)
}


def test_the_menu_has_every_stage():
    used = {type(step.stage) for name in NAMES for step in from_menu(name, 12)._steps}
    assert used >= BUILT_IN | {KNOWN["haze", None], KNOWN["abundances", "parcels"]}


@pytest.mark.parametrize("name", NAMES)
def test_a_scene_depends_on_neither_its_batch_nor_the_threads(name, threads):
    made = from_menu(name, (138, 102))
    fields = requested(made)
    threads(1)
    alone = made.scene(4, fields=fields)
    for count in 2, 3:
        threads(count)
        assert made.named(made.scenes([9, 2, 4], fields=fields).pick(2)) == alone
        assert made.scene(4, fields=fields) == alone


@pytest.mark.parametrize("multiple", [1, 3])
@pytest.mark.parametrize("name", NAMES)
def test_strips_equal_the_whole_scene(name, multiple):
    made = from_menu(name, (42, 30))
    height = multiple * made.row_multiple
    for fields in [], requested(made):
        whole = made.scenes([3], fields=fields)
        for at, make in enumerate(made.strips(3, height, fields=fields)):
            assert make() == make() == whole.rows(slice(at * height, (at + 1) * height))


@pytest.mark.parametrize("name", NAMES)
def test_maps_and_endmembers_that_are_made_in_parts_are_the_same(name, monkeypatch):
    made = from_menu(name, (36, 30))
    wanted = made.scenes([3, 1])
    monkeypatch.setattr(hf.core.arrays, "STRIP_VALUES", 300)
    monkeypatch.setattr(hf.core.pixel_endmembers, "_PART_VALUES", 60_000)
    assert made.scenes([3, 1]) == wanted


@pytest.mark.parametrize("name", NAMES)
def test_each_field_is_as_declared_and_the_same_when_asked_for_alone(name):
    made = from_menu(name, (12, 18))
    everything = made.arrays([5, 0], fields=made.fields)
    assert made.scenes([5, 0]).cube.equal(everything["cube"])
    for field in made.fields.values():
        (alone,) = made.arrays([5, 0], fields=[field.name]).values()
        torch.testing.assert_close(alone, everything[field.name], rtol=0, atol=0, equal_nan=True)
        assert alone.shape == (2, *(made.sizes[axis] for axis in field.axes))
        assert alone.dtype == DTYPES[field.dtype]


@pytest.mark.parametrize("name", NAMES)
def test_editing_a_scene_changes_neither_its_recipe_nor_the_next_scene(name):
    made = from_menu(name, 12)
    scene = made.scene(0, fields=requested(made))
    kept = pickle.loads(pickle.dumps(scene))
    for values in *scene.fields().values(), scene.wavelengths, made.wavelengths:
        values.zero_()
    assert made.scene(0, fields=requested(made)) == kept


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_archives_hold_every_field_whole_and_in_strips(name, tmp_path, monkeypatch):
    made = from_menu(name, (42, 12))
    fields = requested(made)
    wanted = made.scene(1, fields=fields)
    assert hf.write_archive(made, tmp_path / "whole", 2, fields=fields)[1] == wanted
    assert hf.write_archive(made, tmp_path / "usual", 2).read(1, fields=fields) == wanted
    for limit in "_WHOLE_BYTES", "_BATCH_BYTES":
        monkeypatch.setattr(f"hsiforge.archive.layout.{limit}", 1000)
    archive = hf.write_archive(made, tmp_path / "strips", 2, fields=fields)
    assert archive[1] == wanted and not archive.verify()
    assert hf.open_archive(tmp_path / "usual").read(1, slice(6, 12), fields=fields) == wanted.rows(
        slice(6, 12)
    )


@pytest.mark.parametrize("size", [1, (1, 9), (9, 1)])
@pytest.mark.parametrize("name", [n for n in MENU if n not in ("intimate", "pairs", "smooth")])
def test_the_smallest_scenes(name, size):
    assert from_menu(name, size).scene(0).cube.isfinite().all()


@pytest.mark.parametrize("name", NAMES)
def test_a_scene_on_the_gpu_agrees_with_the_cpu(name, gpu):
    """In every value, but for the pixels at a shadow's very edge and their blurred surroundings."""
    made = from_menu(name, 48)
    found, wanted = (made.scenes([1, 2], where, fields=requested(made)) for where in (gpu, "cpu"))
    assert all(values.is_cuda for values in found.fields().values())
    found, flipped = found.to("cpu"), torch.zeros_like(wanted.mask)
    for edge in {"mask", "shadow"} & wanted.arrays().keys():
        flipped |= found.arrays()[edge] != wanted.arrays()[edge]
    assert flipped.sum() <= 2
    near = torch.nn.functional.max_pool2d(flipped.float(), 19, 1, 9).bool()
    pairs = [
        (wanted.describe(n), found.arrays()[n], values) for n, values in wanted.arrays().items()
    ]
    pairs.append((wanted.describe("cube"), found.pixel_endmembers(), wanted.pixel_endmembers()))
    for field, mine, theirs in pairs:
        if field.has_rows:
            step = made.size[0] // mine.shape[1]
            mine, theirs = (each[~near[:, ::step, ::step]] for each in (mine, theirs))
        # An azimuth is ill-conditioned where a facet faces the Sun or the sensor.
        atol = {"azimuth": 0.1, "incidence": 2e-3, "emergence": 2e-3}.get(field.name, 5e-5)
        torch.testing.assert_close(mine, theirs, rtol=5e-4, atol=atol, equal_nan=True)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("inputs"))
    return folder


@pytest.fixture
def launches(monkeypatch):
    launch, kernels = native.launch, []
    monkeypatch.setattr(
        native, "launch", lambda kernel, **given: (kernels.append(kernel), launch(kernel, **given))
    )
    return kernels


@pytest.mark.parametrize(
    ("preset", "changes", "name", "ends"), RANGES, ids=[each[2] for each in RANGES]
)
def test_a_scene_with_a_range_is_that_of_the_value_that_it_drew(
    inputs, preset, changes, name, ends
):
    given = inputs, (12, 16), preset, changes, name
    ranged = with_setting(*given, {"min": ends[0], "max": ends[1]})
    batch = ranged.scenes(range(5))
    assert len(batch.drawn[name].unique()) > 1
    for index in 1, 4:
        scene = ranged.named(batch.pick(index))
        assert scene == ranged.scene(index) and ranged.strips(index, 16)[0]().pick(0).cube.equal(
            scene.cube
        )
        wanted = with_setting(*given, scene.drawn[name].item()).scene(index)
        if name.endswith("divisor"):  # the spectra are divided twice
            torch.testing.assert_close(scene.arrays(), wanted.arrays())
        else:
            assert scene.replace(drawn={}) == wanted


def numeric_settings(table, prefix=""):
    def kinds(annotation):
        inner = typing.get_args(annotation)
        return [annotation] if not inner else [each for one in inner for each in kinds(one)]

    for key, field in table.model_fields.items():
        for kind in kinds(field.annotation) if key not in getattr(table, "fixed", ()) else ():
            if kind in (int, float):
                yield prefix + key
            elif isinstance(kind, type) and issubclass(kind, Table):
                yield from numeric_settings(kind, f"{prefix}{key}.")


def test_every_numeric_setting_is_ranged_above_and_in_the_benchmarks():
    assert all(stage.batched for stage in BUILT_IN if stage.model_fields)
    settings = {name for stage in BUILT_IN for name in numeric_settings(stage, f"{stage.table}.")}
    assert settings == {
        each[2].rstrip("0123456789").rstrip(".") if each[2][-2] == "." else each[2]
        for each in RANGES
    }


@pytest.mark.parametrize(
    ("fields", "absent"),
    [
        (["abundances", "labels"], {"render", "scale", "add_noise", "blur"}),
        (["clean"], {"add_noise"}),
        (["endmembers"], {"add_noise", "shadows"}),
    ],
)
def test_what_is_not_asked_for_is_not_computed(launches, fields, absent):
    recipe = hf.Recipe.load("jasper", size=8, sensor={"snr": 30, "stripes": 0.1})
    recipe.scene(0)
    launches.clear()
    assert list(next(iter(hf.SceneStream(recipe, 2, fields=fields)))) == fields
    assert launches and not absent.intersection(launches)


@pytest.mark.parametrize("fields", [[], ["clean"]])
def test_plain_noise_on_a_learned_scene_takes_one_render(launches, fields):
    recipe = hf.Recipe.load("jasper", size=8, sensor={"snr": 30})
    recipe.scene(0)
    launches.clear()
    recipe.scene(0, fields=fields)
    assert launches.count("components") == launches.count("expand") == 1
    assert launches.count("add_noise") == len(fields)


def test_scenes_that_differ_only_in_their_per_pixel_endmembers_are_not_equal():
    recipe = hf.Recipe.load("samson", size=6)
    scene = recipe.scene(0)
    assert scene == recipe.scene(0) != scene.replace(variability=None)
    assert scene != scene.replace(variability=recipe.scene(1).variability)


def test_bilinear_mixing_never_holds_the_per_pixel_endmembers_whole():
    members = {f"m{at}": ["spruce", "pine"] for at in range(32)}
    settings = {
        "endmembers": {"kind": "bundles", "members": members},
        "mixing": {"kind": "bilinear"},
    }
    with torch.profiler.profile(profile_memory=True) as profile:
        cube = hf.Recipe({"size": 96, **settings}).scene(0).cube
    assert max(event.cpu_memory_usage for event in profile.events()) < 4 * cube.nbytes
