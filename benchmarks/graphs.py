"""On a GPU, a batch of patches from a graph, beside the same without one."""

import itertools

import hsiforge as hf
from benchmarks.harness import Case
from hsiforge.recipe import preset_names

BATCH = 64


def cases(work):
    if work.device == "cpu":
        return
    for name, size in itertools.product(preset_names(), (32, 256)):
        recipe = hf.Recipe.load(name, size=size)
        graph, scenes = hf.SceneGraph(recipe, BATCH, work.device), range(BATCH, 2 * BATCH)
        yield Case(
            f"{name}, {BATCH} of {size}×{size}, from a graph",
            lambda graph=graph, scenes=scenes: graph(scenes),
            {"no graph": lambda recipe=recipe, scenes=scenes: recipe.arrays(scenes, work.device)},
        )
