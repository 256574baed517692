import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import torch

import hsiforge as hf
from hsiforge.ops import memory


def output(rows=300):
    return memory.new_output(torch.empty(0), (rows, 1024))


def test_memory_is_used_again_only_after_the_last_view_is_gone():
    hf.release_memory()
    first = output()
    address = first.data_ptr()
    for hold in (lambda t: t[3:].detach(), lambda t: t.numpy()[1], lambda t: t.untyped_storage()):
        held, first = hold(first), None
        assert output().data_ptr() != address
        del held
        first = output()
        assert first.data_ptr() == address


def test_what_is_kept_has_a_limit(monkeypatch):
    monkeypatch.setattr(memory, "_KEPT_BYTES", 4 << 20)
    outputs = [output(rows) for rows in range(300, 310)]
    outputs.clear()
    assert 0 < sum(block.nbytes for block in memory._idle.values()) <= 4 << 20


def test_threads_calling_at_once_get_their_own_results():
    recipes = [hf.Recipe.load(name, size=48, sensor={"snr": 30}) for name in ("jasper", "regolith")]
    jobs = [(recipe, index) for recipe in recipes for index in range(3)] * 4
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda job: job[0].scene(job[1]), jobs))
    assert found == [recipe.scene(index) for recipe, index in jobs]


def test_a_dropped_output_is_free_at_once_without_the_garbage_collector():
    recipe = hf.Recipe.load("jasper", size=64, sensor={"snr": 30, "blur": 1.0})
    gc.disable()
    try:
        for make in (
            lambda: hf.mix(torch.rand(64, 64, 4), torch.rand(4, 200)),
            lambda: recipe.scene(0).cube,
        ):
            dropped = weakref.ref(make())
            assert dropped() is None
    finally:
        gc.enable()
