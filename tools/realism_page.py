"""Measures the figures and draws the pictures of docs/realism.md: python tools/realism_page.py DATA"""

import sys
import time
from pathlib import Path

import hsiforge as hf
from hsiforge import plot

SCENES = {
    "jasper": "jasper/palsson/Jasper.mat",
    "samson": "samson/palsson/Samson.mat",
    "urban": "urban/urban_crop_hysupp.mat",
}


def main(data, names):
    for name in names or SCENES:
        bundled = hf.gan.load(name)
        real = hf.read_scene(
            Path(data) / "scenes" / SCENES[name],
            names=bundled.names,
            wavelengths=bundled.wavelengths,
        )
        results = {}
        for preset, seed in ("paper", 0), ("default", 0), ("default", 1), ("default", 2):
            started = time.perf_counter()
            generator = hf.gan.train(real, preset, seed)
            seconds, result = time.perf_counter() - started, hf.gan.realism(generator, real)
            results.setdefault(preset, result)
            angle = max(each.endmember_angle / each.real_angle for each in result.materials)
            figures = result.pure, result.mixed, result.texture, result.real_texture, angle
            print(
                name,
                preset,
                seed,
                *(f"{figure:z.2f}" for figure in figures),
                f"{seconds:.0f} s",
                sep=" | ",
                flush=True,
            )
        picture = Path(__file__).parents[1] / f"docs/images/realism-{name}.png"
        plot.realism_figure(real, results).savefig(picture, dpi=80)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
