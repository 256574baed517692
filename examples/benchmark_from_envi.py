"""From your own scene to a benchmark: learn its materials, compare your method with the built-in ones
as their variability grows, and export scenes with the learned variability for HySUPP.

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

# Only the learned mean spectra, under variability of a stated size: its power in dB below theirs.
steady = {"truncation": 0, "min_purity": 1, "scale": False}
recipe = hf.Recipe.load(
    generator,
    size=given.size,
    endmembers=steady,
    variability={"kind": "smooth"},
    sensor={"snr": 35},
)
methods = [successive_projections, "vca", "sisal", "sisal+elmm", "mesma"]
sizes = {"variability.db": [15, 20, 30]}
result = hf.sweep(recipe, sizes, methods, given.count, output=given.output)
for name, _, failed, angle, rmse, *_ in result.summary()[1]:
    print(f"{name:42} {angle:5.2f}°  RMSE {rmse:.3f}  failed: {failed}")

learned = hf.Recipe.load(generator, size=given.size)
for number in range(given.count):
    hf.write_scene(learned.scene(number), given.output / "hysupp" / f"scene-{number}.mat")
