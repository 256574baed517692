"""The default conditional WGAN, which learns the codes that a pixel's materials share.

The critic sees the codes of real pixels beside generated ones, labelled by their abundances, so mixed
pixels teach too. The fits before and after it are in `learning`.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from hsiforge.gan.critic import SLOPE, Critic, new_layer
from hsiforge.gan.learning import brightness, codes, mixtures, residuals, texture
from hsiforge.gan.model import PURE, TRUNCATION, Batch, Model, Pixels, Schedule
from hsiforge.gan.modes import Modes
from hsiforge.gan.rendering import Controls
from hsiforge.gan.stepping import Adam, Stepper
from hsiforge.ops.components import (
    CODES,
    COMPONENTS,
    CONTEXT,
    HIDDEN,
    LATTICES,
    MOST_DIMMING,
    Variation,
)
from hsiforge.ops.render import lattice_steps

ENOUGH_PIXELS = 20  # pure ones, for a material to keep all of its variability
_LEAST_TRUST = 0.1
_HEADROOM = 1.05  # of the ceiling over the brightest real value
_LEAST_DIMMING = 0.7  # that is allowed, so that a wider truncation can still widen the spread
_BATCH = 384
_LABEL_GAIN = 4.0  # makes the abundances as loud as the codes
_TRIES = 6
_ENERGY = 4.0  # its weight beside the critic's score
_WARM_STEPS = 3000
_WARM_RATE = 1e-2
_SAMPLES = 16384
_NOISE_ROUNDS = 10


class DefaultModel(Model):
    """A perceptron that shifts and stretches four normals, as they and the abundances say."""

    schedule = Schedule(
        epochs=80,
        critic_steps=3,
        critic_rate=6e-3,
        generator_rate=1e-3,
        decays=True,
        betas=(0.5, 0.9),
        penalty=10.0,
        one_sided=True,
        total_variation=0.0,
        averaging=0.99,
    )
    steps_per_epoch = 20

    def __init__(self, pixels: Pixels, random: torch.Generator) -> None:
        super().__init__(random)
        self._pixels, materials = pixels, pixels.abundances.shape[1]
        self._ceiling = _HEADROOM * float(pixels.spectra.max())
        self._means, self._scale, self._shares = brightness.fit(pixels, self._ceiling)
        self._residuals = found = residuals.fit(pixels.spectra, self._shares @ self._means)
        light = self._means @ found.axes.T
        self.codes, self._loadings = codes.fit(pixels, found.scores, self._shares, light)

        # Rare materials are drawn more often than they occur, though not as often as common ones.
        leader = pixels.abundances.argmax(1)
        chances = (leader.bincount()[leader] + ENOUGH_PIXELS).double().rsqrt()
        self._cumulative = (chances / chances.sum()).cumsum(0).to(random.device)
        self._real = self._to_device(self.codes)
        self._labels = self._to_device(_LABEL_GAIN * pixels.abundances)

        layers = [new_layer(1, inputs, HIDDEN, random) for inputs in (CODES + materials, HIDDEN)]
        last = torch.zeros(1, 1 + HIDDEN, 2 * CODES, device=random.device)
        last[:, 0, CODES:] = 1  # so it starts by leaving the normals as they are
        layers.append((last[:, 1:].clone(), last[:, :1].clone()))
        self.parameters = [part.requires_grad_() for layer in layers for part in layer]
        self.critic = Critic(1, [CODES + materials, 64, 64], 0.0, random)
        self._warm_up()

    def draw(self, batches: int) -> Batch:
        real, labels = self._some(batches * _BATCH)
        if not torch.is_grad_enabled():
            return Batch(real, self._generated(labels), labels)
        tries = self._generated(labels.expand(_TRIES, -1, -1))
        return Batch(real, tries[:1], labels, None, _ENERGY * _energy_score(tries, real))

    def _warm_up(self) -> None:
        """The energy score alone needs no critic, and comes close in a second."""
        optimiser = Adam(self.parameters, (0.9, 0.99))

        def step() -> None:
            optimiser.zero_grad()
            real, labels = self._some(_BATCH)
            _energy_score(self._generated(labels.expand(_TRIES, -1, -1)), real).backward()
            optimiser.step()

        take_step = Stepper(step, [optimiser], self.random)
        for done in range(_WARM_STEPS):
            optimiser.set_rate(_WARM_RATE * min(1, 2 * (1 - done / _WARM_STEPS)))
            take_step()

    def _some(self, count: int) -> tuple[Tensor, Tensor]:
        """The codes and labels [1, count, ...] of random pixels."""
        rows = torch.searchsorted(self._cumulative, self._uniform(count).double())
        rows = rows.clamp_(max=len(self._real) - 1)
        return self._real.index_select(0, rows)[None], self._labels.index_select(0, rows)[None]

    def _generated(self, labels: Tensor) -> Tensor:
        normals = torch.randn(*labels.shape[:2], CODES, generator=self.random, device=labels.device)
        values = torch.cat([normals, labels], -1).flatten(0, 1)[None]
        for at in range(0, len(self.parameters), 2):
            values = leaky_relu(values, SLOPE) if at else values
            values = torch.baddbmm(self.parameters[at + 1], values, self.parameters[at])
        shifts, gains = values.view(*labels.shape[:2], -1).chunk(2, -1)
        return torch.addcmul(shifts, normals, gains)

    def export(self) -> dict[str, Any]:
        pixels, found, materials = self._pixels, self._residuals, len(self._means)
        matrices = [part.detach().cpu()[0] for part in self.parameters]
        first, second, third = (torch.cat([matrices[at + 1], matrices[at]]) for at in (0, 2, 4))
        first[1 + CODES :] *= _LABEL_GAIN

        centred = pixels.abundances - pixels.abundances.mean(0)
        axes, _ = residuals.principal_axes(centred, centred.new_ones(len(centred)), CONTEXT - CODES)
        measures = _LABEL_GAIN * axes.T
        explained = codes.features(self._shares, self.codes) @ self._loadings.flatten(0, 1)
        left = found.scores - explained
        values = torch.cat(
            [self.codes, pixels.abundances @ measures, left, found.log_gain[:, None]], 1
        )
        random = torch.Generator().manual_seed(self.random.initial_seed())
        clusters = [
            mixtures.clusters_of(pixels.abundances, m, values, random) for m in range(materials)
        ]
        found = mixtures.with_noise_that_fits(found, clusters, _NOISE_ROUNDS)

        pure = [pixels.purest(material) for material in range(materials)]
        leftover = torch.stack([left[members].square().mean(0) for members in pure])
        evidence = (pixels.abundances > PURE).sum(0) / ENOUGH_PIXELS
        variation = Variation(
            steps=lattice_steps(torch.tensor(texture.SPACINGS)).float(),
            variance=torch.zeros(materials, LATTICES, CODES),
            first=first,
            second=second,
            third=third,
            measures=measures.float().contiguous(),
            loadings=pad(self._loadings, (0, 1, 1, 0)).float(),
            trust=evidence.clamp(_LEAST_TRUST, 1).float(),
            drift=torch.stack([self._drift(members, m) for m, members in enumerate(pure)]).float(),
            brightness=self._brightness(self._means, pure),
            **mixtures.stacked([mixtures.mixture_of(each, found)[0] for each in clusters]),
        )
        leftover += 1e-6 * leftover.max() + 1e-12 * self._ceiling**2
        spectra = Modes(
            variation,
            found.axes.float(),
            self._means.float(),
            leftover.float(),
            torch.tensor(self._ceiling),
        )
        spectra = _centred(spectra)
        variation = spectra.variation._replace(brightness=self._brightness(spectra.means, pure))
        return {
            "spectra": replace(spectra, variation=variation),
            "truncation": TRUNCATION,
            "min_purity": 1.0,
            "scale": self._scale,
            "noise": found.noise(),
        }

    def _brightness(self, means: Tensor, pure: list[Tensor]) -> Tensor:
        """A material's counts for less where its real pixels never get so dark as the kernel would allow.
        Left alone, the modes' tails give nearly black pixels that extractors take for endmembers."""
        axes, levels = self._residuals.axes, means.double().mean(1)
        ratios = self._pixels.spectra.mean(1) / (self._shares @ levels).clamp(min=1e-30)
        dimming = torch.stack([1 - ratios[members].min() for members in pure])
        limits = (dimming.clamp(min=_LEAST_DIMMING) / MOST_DIMMING).clamp(max=1)
        return torch.cat([pad(axes.mean(1), (0, 1)), levels * limits]).float()

    def _drift(self, members: Tensor, material: int) -> Tensor:
        """How the weights of the mean spectra change, on average, for each unit that a material's purity falls."""
        impurity, shares = (
            1 - self._pixels.abundances[members, material],
            self._shares[members].clone(),
        )
        shares[:, material] -= 1
        return impurity @ shares / (impurity @ impurity + (1 - PURE) ** 2)


def _energy_score(tries: Tensor, real: Tensor) -> Tensor:
    """Least when the tries [K, n, C] for each pixel have the distribution of the real codes. Left to
    the critic alone, they would shrink by a tenth."""

    def gap(others: Tensor) -> Tensor:
        return ((tries - others).square().sum(-1) + 1e-3).sqrt().mean()

    return gap(real) - gap(tries.roll(1, 0)) / 2


def _centred(modes: Modes) -> Modes:
    """With the mean departure of each material's pure pixels moved into its mean spectrum."""
    variation, centres = modes.variation, []
    trusted = replace(modes, variation=variation._replace(trust=torch.ones(modes.materials)))
    for material in range(modes.materials):
        rows = trusted.pure_pixels(
            material, _SAMPLES, Controls(TRUNCATION, 1.0, 0.0), 0, 0
        ).drawn.rows
        centres.append(rows[0, 0, :, :COMPONENTS].double().mean(0).float())
    loadings = variation.loadings.clone()
    loadings[:, 0, :COMPONENTS] = -torch.stack(centres)
    means = (modes.means + torch.stack(centres) @ modes.axes).clamp(0, float(modes.ceiling))
    return replace(modes, variation=variation._replace(loadings=loadings), means=means)
