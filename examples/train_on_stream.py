"""Trains an unmixing network on an endless stream of synthetic scenes, and tests it on the real
Jasper Ridge. The stream's generator learned from that scene, but the network sees no real pixel.

    python examples/train_on_stream.py Jasper.mat
"""

import argparse
import itertools

import torch
from torch import nn

import hsiforge as hf

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("scene", help="Jasper Ridge with its abundances")
parser.add_argument("--truth", help="the abundances, if they are in another file")
parser.add_argument("--steps", type=int, default=1500)
parser.add_argument("--device", default="cpu")
given = parser.parse_args()

real = hf.read_scene(given.scene, given.truth).to(given.device)
recipe = hf.Recipe.load(
    "jasper",
    size=16,
    abundances={"kind": "dirichlet", "alpha": 0.3},
    sensor={"snr": {"min": 25, "max": 45}},
)

torch.manual_seed(0)
network = nn.Sequential(
    *(nn.Linear(recipe.bands, 64), nn.LeakyReLU(), nn.Linear(64, 64), nn.LeakyReLU()),
    *(nn.Linear(64, len(recipe.names)), nn.Softmax(-1)),
).to(given.device)
optimiser = torch.optim.Adam(network.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, given.steps)
for batch in itertools.islice(hf.SceneStream(recipe, 8, given.device), given.steps):
    optimiser.zero_grad()
    nn.functional.mse_loss(network(batch["cube"]), batch["abundances"]).backward()
    optimiser.step()
    schedule.step()

estimates = {
    "network": network(real.cube),
    "FCLS with the reference endmembers": hf.unmix.fcls(real.cube, real.endmembers),
}
for name, maps in estimates.items():
    print(f"{name}: abundance RMSE {hf.metrics.abundance_rmse(maps, real.abundances):.3f}")
