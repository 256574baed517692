"""The conditional WGAN-GP-TV of Palsson, Ulfarsson and Sveinsson (2023).

It follows the paper's text, and the authors' code where the text is silent.
"""

import itertools
from typing import Any

import torch
from torch.nn.functional import leaky_relu, one_hot

from hsiforge.gan.critic import Critic, dropout_mask, new_layer
from hsiforge.gan.model import PURE, TRUNCATION, Batch, Model, Pixels, Schedule
from hsiforge.gan.networks import Networks

LATENT = 10
HIDDEN = (16, 64)
SLOPES = (0.2, 0.2, 0.05)
BATCH = 256
DROPOUT = 0.1


class PaperModel(Model):
    """One network for all materials, trained on pure pixels labelled one-hot times purity."""

    schedule = Schedule(
        epochs=300,
        critic_steps=5,
        critic_rate=2e-4,
        generator_rate=2e-4,
        decays=False,
        betas=(0.5, 0.99),
        penalty=10.0,
        one_sided=False,
        total_variation=3e-5,
        averaging=0.0,
    )

    def __init__(self, pixels: Pixels, random: torch.Generator) -> None:
        super().__init__(random)
        bands, materials = pixels.spectra.shape[1], pixels.abundances.shape[1]
        owner, chosen = torch.stack([pixels.purest(m) for m in range(materials)]).nonzero().T
        self._peak = float(pixels.spectra.max())
        self._real = self._to_device(pixels.spectra[chosen] / self._peak)
        self._labels = self._to_device(one_hot(owner, materials) * pixels.abundances[chosen])
        self.steps_per_epoch = -(-len(chosen) // BATCH)
        sizes = itertools.pairwise([LATENT + materials, *HIDDEN, bands])
        self._layers = [new_layer(1, *size, random) for size in sizes]
        self.parameters = [part.requires_grad_() for layer in self._layers for part in layer]
        self.critic = Critic(1, [bands + materials, 64], 0.2, random)

    def draw(self, batches: int) -> Batch:
        count = batches * BATCH
        rows = torch.randint(
            len(self._real), [count], generator=self.random, device=self.random.device
        )
        labels = self._labels.index_select(0, rows)[None]
        values = torch.cat([self._codes(1, count, LATENT), labels], -1)
        for index, ((weight, bias), slope) in enumerate(zip(self._layers, SLOPES, strict=True)):
            values = torch.baddbmm(bias, values, weight)
            if index < len(HIDDEN):
                values = values * dropout_mask(values.shape, DROPOUT, self.random)
            values = leaky_relu(values, slope)
        return Batch(self._real.index_select(0, rows)[None], values, labels, values)

    def export(self) -> dict[str, Any]:
        materials = self._labels.shape[1]
        weights, biases = (
            [layer[part].detach().cpu().repeat(materials, 1, 1) for layer in self._layers]
            for part in (0, 1)
        )
        # A label is zero but for its material's purity, so one row of its weights remains.
        weights[0] = torch.cat([weights[0][:, :LATENT], weights[0][0, LATENT:, None]], 1)
        weights[-1] *= self._peak
        biases[-1] *= self._peak
        layers = [(weight, bias[:, 0]) for weight, bias in zip(weights, biases, strict=True)]
        return {
            "spectra": Networks(layers, SLOPES),
            "truncation": TRUNCATION,
            "min_purity": PURE,
        }
