"""Measures the figures and draws the pictures of docs/realism.md and the README.

python tools/realism_page.py DATA [NAME...]. Indian Pines needs `pip install --no-deps tensorly`.
"""

import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

import hsiforge as hf
from hsiforge import plot
from hsiforge.gan import examples

BUNDLED = {
    "jasper": "jasper/palsson/Jasper.mat",
    "samson": "samson/palsson/Samson.mat",
    "urban": "urban/urban_crop_hysupp.mat",
}
NAMES = [*BUNDLED, "enmap", "pines", "pines-classes"]
IMAGES = Path(__file__).parents[1] / "docs/images"
CROP, STEPS = 16, 500


def real_scene(data, name):
    if name in BUNDLED:
        bundled = hf.gan.load(name)
        labels = {"names": bundled.names, "wavelengths": bundled.wavelengths}
        return hf.read_scene(data / "scenes" / BUNDLED[name], **labels)
    if name == "enmap":
        tile = hf.read_scene(data / "geotiff/enmap_potsdam_tile_128_128.tif")
        return hf.unmix.with_estimated_truth(tile, 4)
    folder = Path(find_spec("tensorly").origin).parent / "datasets/data"
    cube = torch.from_numpy(np.load(folder / "Indian_pines_corrected.npy") / 1e4).float()
    pines = hf.Scene(cube, cube[..., 0] >= 0)
    if name == "pines":
        return hf.unmix.with_estimated_truth(pines, 6)
    return examples.with_truth(pines, None, None, np.load(folder / "Indian_pines_gt.npy"), 0)[0]


def network_error(cubes, abundances, test, seed):
    """The abundance RMSE on a test scene of a small CNN that learned from crops of those [N, H, W, ...]."""
    torch.manual_seed(seed)
    mean, spread, random = cubes[0].mean((0, 1)), cubes[0].std(), np.random.default_rng(seed)
    network = nn.Sequential(
        *(nn.Conv2d(cubes.shape[-1], 32, 1), nn.GELU()),
        *(nn.Conv2d(32, 32, 3, padding=1, padding_mode="reflect"), nn.GELU()),
        *(nn.Conv2d(32, abundances.shape[-1], 1), nn.Softmax(1)),
    )

    def unmixed(batch):
        return network(((batch - mean) / spread).movedim(-1, 1)).movedim(1, -1)

    optimiser = torch.optim.Adam(network.parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=STEPS)
    room = len(cubes), cubes.shape[1] - CROP + 1, cubes.shape[2] - CROP + 1
    for _ in range(STEPS):
        crops = [
            np.s_[n, y : y + CROP, x : x + CROP] for n, y, x in random.integers(room, size=(8, 3))
        ]
        given, wanted = (
            torch.stack([each[crop] for crop in crops]) for each in (cubes, abundances)
        )
        optimiser.zero_grad()
        (unmixed(given) - wanted).square().mean().backward()
        optimiser.step()
        rates.step()
    with torch.no_grad():
        return float((unmixed(test.cube[None])[0] - test.abundances).square().mean().sqrt())


def unseen_half(real):
    """Having learned the top half: the pixel accuracy on the bottom half, and the transfer for 3 seeds."""
    middle = len(real.cube) // 2
    top, bottom = real.rows(slice(0, middle)), real.rows(slice(middle, None))
    generator, ratios = hf.gan.train(top), []
    with tempfile.TemporaryDirectory() as folder:
        generator.save(path := Path(folder) / "top.safetensors")
        for seed in range(3):
            made = hf.Recipe.load(path, size=100, seed=seed).scenes(range(16))
            sets = (made.cube, made.abundances), (top.cube[None], top.abundances[None])
            synthetic, from_real = (network_error(*each, bottom, seed) for each in sets)
            ratios.append(synthetic / from_real)
    return hf.gan.realism(generator, bottom, 1).pixel_accuracy, ratios


def banner(real):
    """The real scene, generated ones of its size, and one of their true maps."""
    made = [hf.Recipe.load("jasper", size=100).scene(number) for number in range(3)]
    panels = [("Jasper Ridge, real", plot.rgb(real))]
    panels += [("generated", plot.rgb(scene, like=real)) for scene in made]
    panels += [("its true fraction of tree", made[-1].abundances[..., 0])]
    figure = Figure(figsize=(11, 2.6), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axes.imshow(picture)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(IMAGES / "banner.png")


def main(data, names):
    banner(real_scene(Path(data), "jasper"))
    for name in names or NAMES:
        real, started = real_scene(Path(data), name), time.perf_counter()
        generator = hf.gan.train(real)
        seconds, found = time.perf_counter() - started, hf.gan.realism(generator, real)
        twin = hf.gan.realism(
            generator, generator.render(found.example.abundances, seed=99, snr="learned")
        )
        figures = {
            "pixels": found.pixel_accuracy,
            "patches": found.patch_accuracy,
            "copied": found.copied,
            "proportions": max(
                abs(each.proportion - each.real_proportion) for each in found.materials
            ),
            "pure": found.pure,
            "pure from its own render": twin.pure,
            "mixed": found.mixed,
            "texture": found.texture,
            "real texture": found.real_texture,
            "seconds": seconds,
        }
        if real.mask.all():  # the CNN has no mask
            figures["unseen pixels"], ratios = unseen_half(real)
            figures |= {"transfer": statistics.median(ratios), "worst transfer": max(ratios)}
        print(
            name,
            *(f"{label} {value:z.3f}" for label, value in figures.items()),
            sep=" | ",
            flush=True,
        )
        if name in BUNDLED:
            picture = IMAGES / f"realism-{name}.png"
            plot.realism_figure(real, {"synthetic": found}).savefig(picture, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
