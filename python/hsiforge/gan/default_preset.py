"""The default conditional WGAN, which is judged on whole pixels and not on endmembers.

The critic sees real pixels beside fake ones mixed from generated endmembers by the same
abundances and scales. So the generator learns each material free of its neighbours, from mixed
pixels too, and what it adds in a mixture is what the real scene has there.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu, pad

from hsiforge.gan import brightness, spread
from hsiforge.gan.critic import SLOPE, Critic, new_layer
from hsiforge.gan.model import PURE, TRUNCATION, Batch, Model, Pixels, Schedule
from hsiforge.ops.render import TEXTURED_CODES

LATENT = 15  # and as many principal components for each material
HIDDEN = 16
_CODE_SPREAD = 0.391  # of the standard normal within the training truncation
_SEEN = 24  # components in which the critic sees a pixel
_WHITENING = 0.25  # the power of their standard deviations that it divides out
_BATCH = 384
_PURE_PART = 0.75  # of each batch
_SMOOTHED = 16  # spectra per material in the total variation
_OUTLYING = 3.5  # standard deviations
_ENOUGH_PIXELS = 300
_FINAL_SAMPLES = 65536
_DARKEST = 0.1  # of the mean spectrum
_FARTHEST = 16.0  # standard deviations
_LIFT = 8.0  # above any code, so that codes pass through the hidden layer's ReLU unbent


class DefaultModel(Model):
    """A network per material, in its own principal components, starting from their Gaussian fit."""

    schedule = Schedule(
        epochs=100,
        critic_steps=3,
        critic_rate=5e-3,
        generator_rate=4e-3,
        decays=True,
        betas=(0.5, 0.9),
        penalty=10.0,
        one_sided=True,
        total_variation=3e-5,
        averaging=0.995,
    )
    steps_per_epoch = 20

    def __init__(self, pixels: Pixels, random: torch.Generator) -> None:
        super().__init__(random)
        materials = pixels.abundances.shape[1]
        means, self.scale, self.shares = brightness.fit(pixels)
        self.means, self.bases = spread.fit(pixels, means, self.shares, LATENT)
        self.residuals = pixels.spectra - self.shares @ self.means

        drifts, views, rows, chances = [], [], [], []
        leader = pixels.abundances.argmax(1)
        pure = torch.stack([pixels.purest(material) for material in range(materials)])
        for material, members in enumerate(pure):
            drifts.append(self._drift(pixels, members, material))
            # Each material has a critic, for its pure pixels and the mixed ones that it leads.
            mixed = (leader == material) & ~pure.any(0)
            chance = _PURE_PART * members / members.sum() + (
                1 - _PURE_PART
            ) * mixed / mixed.sum().clamp(min=1)
            rows.append(chance.nonzero()[:, 0])
            chances.append(chance[rows[-1]].double() / chance.double().sum())
            axes, sizes = spread.principal_axes(self.residuals[rows[-1]], chances[-1], _SEEN)
            top = sizes[0].clamp(min=1e-9)
            views.append(axes.T / (top * (sizes / top).clamp(min=1e-3) ** _WHITENING))

        self._drifts = torch.stack(drifts)
        # A handful of pixels says little of a distribution's shape, so theirs stays nearly plain.
        self._trust = self._to_device(pure.sum(1) / (pure.sum(1) + _ENOUGH_PIXELS))[:, None, None]
        self._count = max(32, _BATCH // materials)
        # All critics' pixels end to end, drawn by inverting one cumulative distribution.
        self._cumulative = torch.cat(chances).cumsum(0).to(random.device)
        self._ends = torch.tensor([len(r) for r in rows], device=random.device).cumsum(0)[:, None]
        self._real = self._to_device(
            torch.cat([self.residuals[r] @ v for r, v in zip(rows, views, strict=True)])
        )
        self._labels = self._to_device(pixels.abundances[torch.cat(rows)])
        self._shares = self._to_device(self.shares[torch.cat(rows)])
        self._views = self._to_device(self.bases.flatten(0, 1) @ torch.stack(views))
        self._bases, self._means = self._to_device(self.bases), self._to_device(self.means[:, None])

        # Only the textured codes are bent. Were the others to reach the leading components, they
        # would speckle a scene however smooth its texture.
        hidden, hidden_bias = new_layer(materials, TEXTURED_CODES, HIDDEN, random)
        hidden[:, 1:, : HIDDEN // 4] *= (
            0.1  # some units start on the first code, which matters most
        )
        bent = hidden.new_zeros(materials, HIDDEN, LATENT)
        self.parameters = [p.requires_grad_() for p in (2 * hidden, 3 * hidden_bias, bent)]
        self.critic = Critic(materials, [_SEEN + materials, 48, 48], 0.0, random)

    def _drift(self, pixels: Pixels, members: Tensor, material: int) -> Tensor:
        """How a material's pixels change, on average, for each unit that their purity falls."""
        impurity = 1 - pixels.abundances[members, material]
        change = impurity @ (pixels.spectra[members] - self.means[material])
        return change / (impurity @ impurity + (1 - PURE) ** 2)

    def _components(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Samples [R, count, LATENT] with no mean and unit covariance, and the mean and the matrix
        that made them so. Left to the critic, a Wasserstein fit shrinks the spread of rare pixels."""
        hidden, hidden_bias, bent = self.parameters
        codes = self._codes(len(hidden), count, LATENT) / _CODE_SPREAD
        units = leaky_relu(torch.baddbmm(hidden_bias, codes[..., :TEXTURED_CODES], hidden), SLOPE)
        values = torch.baddbmm(codes, units, bent * self._trust)
        mean = values.mean(1, keepdim=True)
        values = values - mean
        identity = torch.eye(LATENT, device=values.device)
        root = torch.linalg.cholesky_ex(values.mT @ values / count + 1e-4 * identity, upper=True).L
        whitening = torch.linalg.solve_triangular(root, identity, upper=True)
        return values @ whitening, mean, whitening

    def draw(self, batches: int) -> Batch:
        materials, count = len(self.means), batches * self._count
        places = self._uniform(materials, count).double()
        places += torch.arange(materials, device=places.device)[:, None]
        rows = torch.searchsorted(self._cumulative, places).minimum(self._ends - 1).flatten()
        real, labels, shares = (
            table.index_select(0, rows).view(materials, count, -1)
            for table in (self._real, self._labels, self._shares)
        )
        drawn = self._components(max(count, _BATCH))[0]
        components = drawn[:, :count]
        # The critics share the generated endmembers; each mixes them by its own pixels' shares.
        fake = (shares[..., None] * components.transpose(0, 1)).flatten(2) @ self._views
        if not torch.is_grad_enabled():
            return Batch(real, fake, labels)
        spectra = torch.baddbmm(self._means, components[:, :_SMOOTHED], self._bases)
        # With the spread fixed, the generator could please the critic by hiding it in rare outliers.
        outliers = (drawn.abs() - _OUTLYING).clamp(min=0).square().mean(1).sum()
        return Batch(real, fake, labels, spectra, outliers)

    def _floors(self) -> Tensor:
        """[R, LATENT + 1]: no component alone can take away most of a spectrum's brightness."""
        dimming = (self.bases @ self.means[..., None])[..., 0] / self.means.square().sum(1, True)
        return pad(-(1 - _DARKEST) / dimming.nan_to_num().clamp(min=1 / _FARTHEST), (0, 1))

    def export(self) -> dict[str, Any]:
        with torch.no_grad():
            found = *self.parameters, *self._components(_FINAL_SAMPLES)[1:]
        hidden, hidden_bias, bent, mean, whitening = (t.detach().cpu().double() for t in found)
        bent = bent * self._trust.cpu()
        direct, bent, offset = whitening, bent @ whitening, -mean @ whitening
        materials, inputs = len(hidden), LATENT + 1
        hidden, direct = hidden / _CODE_SPREAD, direct / _CODE_SPREAD
        # Layer 1: the hidden units, then the inputs themselves, lifted.
        first = torch.cat(
            [
                pad(hidden, (0, 0, 0, inputs - TEXTURED_CODES)),
                torch.eye(inputs).expand(materials, -1, -1),
            ],
            2,
        )
        first_bias = pad(hidden_bias[:, 0], (0, inputs), value=_LIFT)
        # Layer 2: the components, then 1 - purity, each measured from a floor that its ReLU holds.
        floors = self._floors()
        second = pad(torch.cat([bent, direct], 1), (0, 1, 0, 1))
        second[:, -1, -1] = -1
        second_bias = pad(offset[:, 0] - _LIFT * direct.sum(1), (0, 1), value=1 + _LIFT) - floors
        head = torch.cat([self.bases, self._drifts[:, None]], 1)
        head_bias = self.means + (floors[:, None] @ head)[:, 0]
        layers = (first, first_bias), (second, second_bias), (head, head_bias)
        return {
            "layers": [(weight.float(), bias.float()) for weight, bias in layers],
            "slopes": (SLOPE, 0.0, 0.0),
            "truncation": TRUNCATION,
            "min_purity": 1.0,
            "scale": self.scale,
        }
