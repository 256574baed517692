"""From your own scene to a benchmark: learn its variability, sweep that, compare your method with the
built-in ones, and export the scenes for HySUPP.

    python examples/benchmark_from_envi.py cube.hdr --materials 4 -o benchmark
"""

import argparse
from pathlib import Path

import numpy as np

import hsiforge as hf

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("scene", help="an ENVI header or image")
parser.add_argument("--truth", help="its abundances; without them, give --materials")
parser.add_argument("--materials", type=int)
parser.add_argument("-o", "--output", type=Path, required=True, help="a new folder")
parser.add_argument("--count", type=int, default=5, help="scenes at each variability")
parser.add_argument("--size", type=int, default=128)
parser.add_argument("--epochs", type=int)
given = parser.parse_args()


def successive_projections(cube, materials):
    """Your method: endmembers [R, B] of a cube [H, W, B], or those and abundances [H, W, R]."""
    pixels = cube.reshape(-1, cube.shape[-1])
    rest, chosen = pixels.copy(), []
    for _ in range(materials):
        chosen.append(np.linalg.norm(rest, axis=1).argmax())
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest -= np.outer(rest @ direction, direction)
    return pixels[chosen]


real = hf.read_scene(given.scene, given.truth)
given.output.mkdir(parents=True)
generator = given.output / "generator.safetensors"
hf.gan.train(real, materials=given.materials, epochs=given.epochs).save(generator)

archives = {}
for truncation in 0.0, 0.35, 0.7:
    recipe = hf.Recipe.load(
        generator, size=given.size, endmembers={"truncation": truncation}, sensor={"snr": 35}
    )
    name = f"truncation-{truncation}"
    archives[name] = hf.write_archive(recipe, given.output / f"{name}.zarr", given.count)
    for number, scene in enumerate(archives[name]):
        hf.write_scene(scene, given.output / "hysupp" / f"{name}-{number}.mat")

result = hf.evaluate(archives, [successive_projections, "vca", "nfindr", "sisal"])
result.write_csv(given.output / "scores.csv")
result.write_html(given.output / "scores.html")
for name, _, failed, angle, rmse, *_ in result.summary()[1]:
    print(f"{name:42} {angle:5.2f}°  RMSE {rmse:.3f}  failed: {failed}")
