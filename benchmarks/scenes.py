"""Whole scenes, through each interface. Presets have their own bands and materials."""

import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from torch.utils.data import DataLoader

import hsiforge as hf
from benchmarks.harness import Case
from hsiforge.recipe import preset_names

COUNT = 16


def cases(work):
    for name in preset_names():
        recipe, indices = hf.Recipe.load(name, size=work.size), itertools.count()
        yield Case(
            f"scene, {name}",
            lambda recipe=recipe, indices=indices: recipe.scene(next(indices), work.device),
        )

    patches = hf.SceneDataset(hf.Recipe.load("jasper", size=32), 10**6, work.device)
    batches = iter(DataLoader(patches, batch_size=64))
    yield Case("DataLoader, 64 patches of 32×32", lambda: next(batches))

    with tempfile.TemporaryDirectory() as folder:
        path, recipe = Path(folder) / "scenes.zarr", hf.Recipe.load("jasper", size=work.size)

        def write():
            shutil.rmtree(path, ignore_errors=True)
            hf.write_archive(recipe, path, COUNT, device=work.device, progress=False)

        cube = recipe.scene(0).cube.numpy()

        def write_bytes():
            shutil.rmtree(plain := Path(folder) / "plain", ignore_errors=True)
            plain.mkdir()
            for index in range(COUNT):
                cube.tofile(plain / str(index))

        peers = {"ready-made cubes to plain files": write_bytes}
        yield Case(f"write_archive, {COUNT} scenes", write, peers, tuple(peers))
        archive = hf.open_archive(path)
        yield Case("read a stored scene", lambda: archive[3])
    command = Path(sys.executable).with_name("hsiforge")
    yield Case(
        "hsiforge --help",
        lambda: subprocess.run([command, "--help"], capture_output=True, check=True),
    )
