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
from hsiforge.gan.rendering import Controls, Draws
from hsiforge.ops.components import CODES, COMPONENTS, CONTEXT, HIDDEN, LATTICES, Variation
from hsiforge.ops.render import lattice_steps

ENOUGH_PIXELS = 30  # pure ones, for a material to keep all of its variability
_LEAST_TRUST = 0.1
_HEADROOM = 1.05  # of the ceiling over the brightest real value
_BATCH = 512
_LABEL_GAIN = 4.0  # makes the abundances as loud as the codes
_MOMENTS = 1.0
_SAMPLES = 16384
_NOISE_ROUNDS = 3


class DefaultModel(Model):
    """A perceptron that shifts and stretches four normals, as they and the abundances say."""

    schedule = Schedule(
        epochs=100,
        critic_steps=3,
        critic_rate=4e-3,
        generator_rate=2e-3,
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

        # A batch holds as many of each material's pure pixels as of the mixed ones that it leads.
        leader, purity = pixels.abundances.argmax(1), pixels.abundances.amax(1)
        sizes = (groups := 2 * leader + (purity > PURE)).bincount()
        rows = [each for each in groups.argsort(stable=True).split(sizes.tolist()) if len(each)]
        sizes, order = sizes[sizes > 0].to(random.device)[:, None], torch.cat(rows)
        self._sizes, self._firsts = sizes, sizes.cumsum(0) - sizes
        self._count = max(32, _BATCH // len(rows))
        self._real = self._to_device(self.codes[order])
        self._labels = self._to_device(_LABEL_GAIN * pixels.abundances[order])
        self._centres, self._whitening = (
            self._to_device(torch.stack(each))
            for each in zip(*(_whitener(self.codes[own]) for own in rows), strict=True)
        )
        self._weights = self._to_device(sizes[:, 0] / (sizes[:, 0] + ENOUGH_PIXELS))

        layers = [new_layer(1, inputs, HIDDEN, random) for inputs in (CODES + materials, HIDDEN)]
        last = torch.zeros(1, 1 + HIDDEN, 2 * CODES, device=random.device)
        last[:, 0, CODES:] = 1  # so it starts by leaving the normals as they are
        layers.append((last[:, 1:].clone(), last[:, :1].clone()))
        self.parameters = [part.requires_grad_() for layer in layers for part in layer]
        self.critic = Critic(1, [CODES + materials, 64, 64], 0.0, random)

    def draw(self, batches: int) -> Batch:
        places = self._uniform(batches, len(self._sizes), self._count) * self._sizes
        rows = (places.long().minimum(self._sizes - 1) + self._firsts).flatten()
        real, labels = (table.index_select(0, rows)[None] for table in (self._real, self._labels))
        normals = torch.randn(real.shape, generator=self.random, device=real.device)
        values = torch.cat([normals, labels], -1)
        for at in range(0, len(self.parameters), 2):
            values = leaky_relu(values, SLOPE) if at else values
            values = torch.baddbmm(self.parameters[at + 1], values, self.parameters[at])
        fake = torch.addcmul(values[..., :CODES], normals, values[..., CODES:])
        if not torch.is_grad_enabled():
            return Batch(real, fake, labels)
        return Batch(real, fake, labels, None, _MOMENTS * self._misfit(fake))

    def _misfit(self, fake: Tensor) -> Tensor:
        """How far each group's mean and covariance are from the real ones, which a Wasserstein fit alone
        shrinks. It is the product of two halves' errors, because a square would shrink them too."""
        white = (fake.view(len(self._sizes), -1, CODES) - self._centres[:, None]) @ self._whitening
        identity = torch.eye(CODES, device=fake.device)
        first, second = (
            torch.cat([half.mean(1, True), (half.mT @ half / half.shape[1] - identity) / 2], 1)
            for half in white.chunk(2, 1)
        )
        return (first * second).sum((1, 2)) @ self._weights / len(white)

    def export(self) -> dict[str, Any]:
        pixels, found, materials = self._pixels, self._residuals, len(self._means)
        matrices = [part.detach().cpu()[0] for part in self.parameters]
        first, second, third = (torch.cat([matrices[at + 1], matrices[at]]) for at in (0, 2, 4))
        first[1 + CODES :] *= _LABEL_GAIN

        centred = pixels.abundances - pixels.abundances.mean(0)
        measures = (
            _LABEL_GAIN
            * residuals.principal_axes(centred, torch.ones_like(centred[:, 0]), CONTEXT - CODES)[
                0
            ].T
        )
        left = found.scores - codes.features(self._shares, self.codes) @ self._loadings.flatten(
            0, 1
        )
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
        return {
            "spectra": _centred(spectra),
            "truncation": TRUNCATION,
            "min_purity": 1.0,
            "scale": self._scale,
            "noise": found.noise(),
        }

    def _drift(self, members: Tensor, material: int) -> Tensor:
        """How the weights of the mean spectra change, on average, for each unit that a material's purity falls."""
        impurity, shares = (
            1 - self._pixels.abundances[members, material],
            self._shares[members].clone(),
        )
        shares[:, material] -= 1
        return impurity @ shares / (impurity @ impurity + (1 - PURE) ** 2)


def _whitener(values: Tensor) -> tuple[Tensor, Tensor]:
    centred = values - (centre := values.mean(0))
    sizes, axes = torch.linalg.eigh(centred.T @ centred / len(values))
    return centre, axes / (sizes + 0.01).sqrt()


def _centred(modes: Modes) -> Modes:
    """With the mean departure of each material's pure pixels moved into its mean spectrum."""
    variation, centres = modes.variation, []
    trusted = replace(modes, variation=variation._replace(trust=torch.ones(modes.materials)))
    for pure in torch.eye(modes.materials):
        maps, controls = pure.expand(1, 1, _SAMPLES, -1), [Controls(TRUNCATION, 1.0, 0.0)]
        rows = trusted.rendered(
            Draws(maps, None, torch.tensor([0]), 0, controls, range(1))
        ).drawn.rows
        centres.append(rows[0, 0, :, :COMPONENTS].double().mean(0).float())
    loadings = variation.loadings.clone()
    loadings[:, 0, :COMPONENTS] = -torch.stack(centres)
    means = (modes.means + torch.stack(centres) @ modes.axes).clamp(0, float(modes.ceiling))
    return replace(modes, variation=variation._replace(loadings=loadings), means=means)
