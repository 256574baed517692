"""Archives, beside zarr writing ready-made arrays to the same layout and reading them."""

import itertools
import os
import shutil
import tempfile
from pathlib import Path

import zarr

import hsiforge as hf
from benchmarks.harness import Case

PIXELS = 16 * 256 * 256


def cases(work):
    for size in work.size, 32:
        with tempfile.TemporaryDirectory() as folder:
            yield from archive_cases(
                work, hf.Recipe.load("jasper", size=size), Path(folder) / "scenes.zarr"
            )


def archive_cases(work, recipe, path):
    count, label = max(1, PIXELS // recipe.size[0] ** 2), "{}×{}".format(*recipe.size)

    def write():
        shutil.rmtree(path, ignore_errors=True)
        return hf.write_archive(recipe, path, count, device=work.device, progress=False)

    step = write().arrays["cube"].scenes
    ready = {name: values.numpy() for name, values in recipe.scenes(range(step)).fields().items()}

    def write_ready_made():
        for file in path.glob("*/c.*"):
            file.unlink()
        group = zarr.open_group(path, mode="r+")
        arrays = {name: group[name].with_config({"write_empty_chunks": True}) for name in ready}
        for first, name in itertools.product(range(0, count, step), ready):
            arrays[name][first : first + step] = ready[name]

    peers = {"zarr, ready-made": write_ready_made}
    yield Case(f"write {count} of {label}", write, peers, tuple(peers), rounds=5)
    peers = {"zarr, ready-made": lambda: (write_ready_made(), os.sync())}
    yield Case(
        f"write {count} of {label}, and sync",
        lambda: (write(), os.sync()),
        peers,
        tuple(peers),
        rounds=3,
    )
    archive, group, places = write(), zarr.open_group(path, mode="r"), itertools.count(0, 37)
    arrays = [group[name] for name in ready]
    peers = {"zarr": lambda: [array[index] for index in [next(places) % count] for array in arrays]}
    yield Case(f"read one of {label}", lambda: archive[next(places) % count], peers, tuple(peers))
