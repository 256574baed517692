"""Launches, waits and CUDA graphs, on a GPU that is real or pretend."""

import sys
from functools import partial

import pytest
import torch

import hsiforge as hf
from benchmarks.ranges import PHOTOMETRY, RANGES, SUN, with_setting, write_inputs
from hsiforge import random_fields
from hsiforge.core.memo import Memo
from hsiforge.recipe import preset_names
from hsiforge.roofline import Workload
from hsiforge.stages import Stage
from menu import NAMES, from_menu

pretend = sys.modules.get("pretend_cuda")
only_pretend = pytest.mark.skipif(not pretend, reason="counts on the pretend device")

MOST_LAUNCHES = 60
GROUND = {"slope": (2, 20), "hurst": (0.4, 1), "craters": (0, 12), "cliffs": (0, 3)}
# Each value of these has its own grid or torus.
RESHAPING = {
    *(f"abundances.{name}" for name in ("feature_size", "length", "smoothness")),
    *("endmembers.scaling_length", "variability.length"),
}


def test_kernels_can_be_captured_in_a_graph_on_the_gpu(gpu):
    work = Workload(16, 24, 3, gpu)
    maps, spectra, model, generator = (
        work.abundances(),
        work.rand(3, 24),
        work.hapke_model(),
        work.default_generator(),
    )

    def run():
        evolved = hf.abundance.automaton(maps, 8)
        albedo = hf.hapke.albedo(hf.hapke.reflectance(hf.mix(evolved, spectra), *model), *model)
        return hf.total_variation(albedo), generator.render(evolved, snr=30).cube

    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        captured = run()
    maps.copy_(work.abundances())
    graph.replay()
    torch.testing.assert_close(captured, run())


def spans(**ends):
    return {name: {"min": low, "max": high} for name, (low, high) in ends.items()}


def preset(name, ranged, size=16):
    """If `ranged`, in all that users are likely to vary, at once."""
    recipe = hf.Recipe.load(name, size=size)
    if not ranged:
        return recipe
    if (geometry := recipe.settings.get("geometry")) is None:
        changes = {
            "abundances": {"proportions": [spans(own=(0.1, 0.5))["own"]] * len(recipe.names)},
            "endmembers": spans(truncation=(0.2, 1), min_purity=(0.8, 1), texture=(0, 2)),
            "sensor": spans(snr=(20, 40)),
        }
    else:
        ground = {"diameter": (0.5, 1.5)} if geometry["kind"] == "crater" else GROUND
        changes = {
            "abundances": spans(p_mix=(0.1, 0.4), window=(3, 7)),
            "geometry": spans(**SUN, **ground),
            "mixing": spans(**PHOTOMETRY),
            "sensor": spans(snr=(20, 40)),
        }
    return hf.Recipe.load(name, size=size, **changes)


def counted(make, count=64):
    """What a second batch takes."""
    make(range(count))
    pretend.counts.clear(), pretend.launched.clear()
    make(range(count, 2 * count))
    return pretend.counts["launches"], pretend.counts["waits"]


@only_pretend
@pytest.mark.parametrize(("size", "count"), [(32, 64), (96, 3)])
@pytest.mark.parametrize("ranged", [False, True])
@pytest.mark.parametrize("name", preset_names())
def test_launches_and_waits_of_a_preset_on_the_pretend_gpu(gpu, name, ranged, size, count):
    launches, waits = counted(partial(preset(name, ranged, size).arrays, device=gpu), count)
    # Whether until_purity was reached has to be read, to raise if not.
    assert launches <= MOST_LAUNCHES and waits <= (name == "regolith-mixed"), pretend.launched


@only_pretend
def test_a_replay_on_the_pretend_gpu_is_one_copy_and_one_launch(gpu):
    assert counted(hf.SceneGraph(preset("regolith", True), 64, gpu)) == (2, 0)


def assert_replays(recipe, device, **options):
    graph = hf.SceneGraph(recipe, 3, device, **options)
    for scenes in [7, 2, 900], [5, 6, 7]:
        wanted = recipe.arrays(scenes, device, **options)
        torch.testing.assert_close(graph(scenes), wanted, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("ranged", [False, True])
@pytest.mark.parametrize("name", preset_names())
def test_a_graph_on_the_gpu_gives_a_presets_scenes(gpu, name, ranged):
    assert_replays(preset(name, ranged), gpu)


@pytest.mark.parametrize("name", NAMES)
def test_a_graph_on_the_gpu_gives_every_field_of_every_stage(gpu, name):
    recipe = from_menu(name, 12)
    assert_replays(recipe, gpu, fields=recipe.fields)


@pytest.mark.parametrize(("name", "changes", "setting", "ends"), RANGES, ids=[r[2] for r in RANGES])
def test_a_graph_on_the_gpu_follows_a_range_or_refuses_it(
    gpu, tmp_path, name, changes, setting, ends
):
    write_inputs(tmp_path)
    recipe = with_setting(tmp_path, (8, 12), name, changes, setting, spans(own=ends)["own"])
    if setting not in RESHAPING:
        return assert_replays(recipe, gpu)
    with pytest.raises(ValueError, match=f"{setting} cannot be a range in a graph"):
        hf.SceneGraph(recipe, 3, gpu)


def test_a_graph_on_the_gpu_outlives_the_caches_that_it_read(gpu, monkeypatch):
    recipe = from_menu("bundles", 12)
    graph, wanted = hf.SceneGraph(recipe, 2, gpu), recipe.arrays([4, 1], gpu)
    monkeypatch.setattr(random_fields, "_AMPLITUDES", Memo(0))
    litter = [torch.full([size], torch.nan, device=gpu) for size in range(1, 9000, 50)]
    torch.testing.assert_close(graph([4, 1]), wanted, rtol=0, atol=0)
    del litter


@only_pretend
def test_a_stage_that_waits_for_the_pretend_gpu_is_told_what_to_do(gpu):
    class Peeking(Stage):
        table = "peeking"
        reads = writes = ("cube",)

        def run(self, batch):
            return {"cube": batch["cube"] / float(batch["cube"].max())}

    with pytest.raises(RuntimeError, match=r"batch\.constant"):
        hf.SceneGraph(hf.Recipe.load("samson", size=8, peeking={}), 2, gpu)


def test_without_a_device_a_graph_is_the_recipe():
    assert_replays(recipe := preset("crater", True), "cpu", fields=["cube", "sensor.snr"])
    with pytest.raises(ValueError, match="must name 3 scenes, not 2"):
        hf.SceneGraph(recipe, 3, "cpu")([1, 2])
