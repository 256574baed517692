"""Two stages of your own: one adds a step, an atmosphere, and one replaces the abundances.

python examples/own_stage.py
hsiforge generate jasper --import examples/own_stage.py --set haze.depth=0.2 -o hazy.zarr
"""

import argparse
from pathlib import Path

import torch

import hsiforge as hf
from hsiforge.stages import Batch, Field, Outputs, Plan, Stage, setting


class Haze(Stage):
    """Dims the ground and adds its own light, most in the blue."""

    table = "haze"  # so its settings are a recipe's [haze]
    after = "mixing"
    reads = ("cube",)
    writes = ("cube", Field("transmittance", ("band",)))
    halo = 0  # a pixel needs no other, so huge scenes can go in strips
    batched = True  # it reads its settings through batch.each, so ranges cost nothing

    depth: float = setting(0.1, ge=0)  # optical depth at 550 nm
    airlight: float = setting(0.3, ge=0, le=1)
    _ratios: torch.Tensor

    def setup(self, plan: Plan) -> None:
        if plan.wavelengths is None:
            raise ValueError("haze needs a scene with wavelengths")
        self._ratios = (plan.wavelengths / 550).log().float()

    def run(self, batch: Batch) -> Outputs:
        angstrom = 1 + batch.uniform(1)  # [N, 1]: each scene's own aerosol, the same on every run
        depth = batch.each(self.depth, 1) * torch.exp(-angstrom * batch.constant(self._ratios))
        transmittance = torch.exp(-depth)  # [N, B]
        glow = batch.each(self.airlight, 1) * (1 - transmittance)
        cube = batch["cube"].mul_(transmittance[:, None, None]).add_(glow[:, None, None])
        return {"cube": cube, "transmittance": transmittance}


class Parcels(Stage):
    """Square fields of one material each, as on farmland."""

    table, kind = "abundances", "parcels"
    writes = ("abundances", Field("parcel", ("y", "x"), dtype="int64"))
    halo = 0
    batched = True

    side: int = setting(12, ge=1)

    def run(self, batch: Batch) -> Outputs:
        (height, width), side = batch.size, batch.each(self.side, 2).long()
        y = torch.arange(batch.rows.start, batch.rows.stop, device=batch.device)[:, None]
        x = torch.arange(width, device=batch.device)
        parcel = y // side * -(-width // side) + x // side
        crops = (batch.uniform(height * width) * batch.materials).long()  # enough for any side
        material = crops.gather(1, parcel.flatten(1)).view(parcel.shape)
        return {
            "abundances": torch.eye(batch.materials, device=batch.device)[material],
            "parcel": parcel,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("own-stage"))
    output = parser.parse_args().output

    recipe = hf.Recipe.load(
        "jasper",
        size=96,
        abundances={"kind": "parcels", "side": {"min": 8, "max": 24}},
        haze={"depth": {"min": 0.05, "max": 0.5}},
        sensor={"blur": 2.0, "snr": 35},
    )
    batch = next(iter(hf.SceneStream(recipe, 4, fields=["cube", "transmittance", "haze.depth"])))
    print({name: list(values.shape) for name, values in batch.items()})

    scene = hf.write_archive(recipe, output / "scenes.zarr", 4)[2]
    print(
        f"depth {scene.drawn['haze.depth']:.2f} lets {scene.transmittance[0]:.0%} of the blue through"
    )
    hf.plot.scene_figure(scene, "Parcels under haze").savefig(output / "scene.png")


if __name__ == "__main__":
    main()
