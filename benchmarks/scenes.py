"""Whole scenes, through each interface. Presets have their own bands and materials.

The peer is the best one of each stage. Terrain and the Voronoi start have none, so it takes ours.
"""

import dataclasses
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import hsiforge as hf
from benchmarks.automaton import ITERATIONS, numba_automaton
from benchmarks.harness import Case, compiled
from benchmarks.render import authors_render, chunked
from hsiforge.ops.automaton import automaton
from hsiforge.ops.hapke_terms import ANGLES
from hsiforge.recipe import preset_names
from reference import hapke

PATCH, BATCH, LOOK_EVERY = 32, 64, 32


def peer_abundances(recipe):
    """The steps to a purity vary widely with the random numbers, so the peer takes as many as ours
    and looks at the purity as it would."""
    purity = recipe.settings["abundances"].get("until_purity")
    start = partial(
        hf.abundance.voronoi, recipe.size, len(recipe.names), purity and 24, recipe.seed
    )
    if purity is None:
        return lambda: torch.from_numpy(numba_automaton(start().numpy(), ITERATIONS))
    maps, steps = start()[None], 0
    while maps.max() > purity:
        maps = automaton(maps, torch.tensor([0]), recipe.seed, steps, LOOK_EVERY, 0.2, 0.5, 3)
        steps += LOOK_EVERY

    def abundances():
        maps = start().numpy()
        for step in range(0, steps, LOOK_EVERY):
            (maps := numba_automaton(maps, LOOK_EVERY, step)).max()
        return torch.from_numpy(maps)

    return abundances


def peer_scenes(recipe, work):
    example, mixing = recipe.scene(0), recipe.settings["mixing"]
    abundances = peer_abundances(recipe)
    if example.albedos is None:
        render = authors_render(
            dataclasses.replace(work, bands=recipe.bands, materials=len(recipe.names))
        )
        warm = torch.zeros_like(example.cube).flatten(0, 1)
        return {
            "best peers": lambda: chunked(render, abundances(), recipe.bands, warm),
            "the paper's network alone": lambda: chunked(
                render, example.abundances, recipe.bands, warm
            ),
        }
    table = torch.stack(
        [
            torch.tensor(mixing[name]).float().expand(3)
            for name in ("b", "c", "h", "b0", "roughness")
        ],
        1,
    )
    terms = compiled(hapke.terms)
    mixed = compiled(
        lambda maps, albedos, *terms: hapke.reflectance((maps[..., None] * albedos).sum(-2), *terms)
    )

    def scene():
        maps, angles = (
            abundances(),
            list(recipe.arrays([0], fields=ANGLES).values()),
        )
        return mixed(
            maps, example.albedos, *terms(*(a[0] for a in angles[:3]), *(maps @ table).unbind(-1))
        )

    return {"best peers": scene}


def cases(work):
    for name in preset_names():
        recipe = hf.Recipe.load(name, size=work.size)
        peers = peer_scenes(recipe, work) if work.device == "cpu" else {}
        yield Case(
            f"scene, {name}",
            lambda r=recipe: r.scene(0, work.device),
            peers,
            tuple(peers),
            rounds=5,
        )

    varied = {"sensor": {"snr": {"min": 20, "max": 40}}}
    for label, name, changes in (
        ("jasper", "jasper", {}),
        ("with a range of SNR", "jasper", varied),
        ("regolith", "regolith", {}),
    ):
        patches, whole = (hf.Recipe.load(name, size=size, **changes) for size in (PATCH, 256))
        batches = iter(DataLoader(hf.SceneDataset(patches, 10**9, work.device), BATCH))
        peers = {"the same pixels as one scene": lambda whole=whole: whole.scene(0, work.device)}
        yield Case(f"DataLoader of 32×32, {label}", batches.__next__, peers, tuple(peers))

    if work.device != "cpu":
        return
    command = Path(sys.executable).with_name("hsiforge")
    for arguments in ["--help"], ["info"]:
        yield Case(
            f"hsiforge {arguments[0]}",
            lambda arguments=arguments: subprocess.run(
                [command, *arguments], capture_output=True, check=True
            ),
            rounds=3,
        )
