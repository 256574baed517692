"""What the training loop needs of a preset."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hsiforge.core import checks
from hsiforge.core.scene import Scene
from hsiforge.gan.critic import Critic

PURE = 0.8  # a pixel stands for its material above this abundance
TRUNCATION = 0.7  # of the codes in training
_FEWEST_PURE = 8
_FEW_PIXELS = 20  # a class smaller than this counts for less


@dataclass(frozen=True)
class Schedule:
    epochs: int
    critic_steps: int
    critic_rate: float
    generator_rate: float
    decays: bool  # linearly, to nothing
    betas: tuple[float, float]
    penalty: float
    one_sided: bool
    total_variation: float
    averaging: float  # the part of the running mean of the weights that each step keeps


class Pixels(NamedTuple):
    """The usable pixels of a real scene, in float64."""

    spectra: Tensor  # [P, B]
    abundances: Tensor  # [P, R]
    mask: Tensor  # [H, W], where they lie

    @classmethod
    def of(cls, real: Scene) -> "Pixels":
        if real.abundances is None:
            raise ValueError(
                "the real scene has no abundances; give their file as the truth, "
                "or endmembers or a number of materials to estimate them"
            )
        cube, abundances = real.cube.detach().cpu(), real.abundances.detach().cpu()
        checks.shape("cube", cube, "height", "width", "bands")
        checks.shape("abundances", abundances, *cube.shape[:2], "materials")
        checks.integer("the number of materials", abundances.shape[-1], 1, checks.MAX_MATERIALS)
        mask = real.mask.cpu() & cube.isfinite().all(-1) & abundances.isfinite().all(-1)
        checks.simplex("abundances", abundances.where(mask[..., None], torch.nan))
        if not (cube[mask] > 0).any():
            raise ValueError("the real scene has no usable pixel with any light in it")
        return cls(cube[mask].double(), abundances[mask].double().clamp(min=0), mask)

    def check_presence(self, names: tuple[str, ...]) -> None:
        for name, purest in zip(names, self.abundances.amax(0).tolist(), strict=True):
            if purest < 0.05:
                raise ValueError(
                    f"{name} is at most {purest:.2g} of any pixel: too little to learn from"
                )

    def image(self, values: Tensor) -> Tensor:
        """Values [P, C] as an image [H, W, C], zero outside the mask."""
        image = values.new_zeros(*self.mask.shape, values.shape[1])
        image[self.mask] = values
        return image

    def maps(self) -> Tensor:
        """The abundances [H, W, R], NaN outside the mask."""
        return self.image(self.abundances.float()).where(self.mask[..., None], torch.nan)

    def purest(self, material: int) -> Tensor:
        """Which pixels stand for a material: its pure ones, or failing those its purest few."""
        share = self.abundances[:, material]
        cut = share.topk(min(_FEWEST_PURE, len(share))).values[-1]
        return (share > PURE) | ((share >= cut) & (share > 0))

    def classes(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each material's pure pixels, then the mixed ones, with the weight of each pixel.

        Pure and mixed count alike, each class against its own variance; otherwise dark and rare
        materials are swamped.
        """
        pure = [self.purest(material) for material in range(self.abundances.shape[1])]
        parts = [*((members, 1 / len(pure)) for members in pure), (~torch.stack(pure).any(0), 1)]
        for members, part in parts:
            if members.any():
                spectra = self.spectra[members]
                variance = (
                    spectra.var(0, correction=0).sum() + 1e-4 * spectra.square().sum(1).mean()
                )
                yield members, part / variance.clamp(min=1e-12) / max(len(spectra), _FEW_PIXELS)


def minimise(loss: Callable[[], Tensor], parameters: list[Tensor], iterations: int) -> None:
    optimiser = torch.optim.LBFGS(
        parameters, max_iter=iterations, history_size=20, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimiser.step(evaluate)


class Batch(NamedTuple):
    real: Tensor  # [groups, n, D], as the critic sees them
    fake: Tensor
    labels: Tensor  # [groups, n, R]
    spectra: Tensor | None = None  # generated ones, for the total variation; with gradients on
    penalty: Tensor | float = 0.0  # on the generator, beside the total variation


class Model(ABC):
    """A generator in training with its critic, on the device of `random`."""

    schedule: Schedule
    steps_per_epoch: int
    parameters: list[Tensor]
    critic: Critic

    def __init__(self, random: torch.Generator) -> None:
        self.random = random

    @abstractmethod
    def draw(self, batches: int) -> Batch:
        """That many batches, end to end along axis 1."""

    @abstractmethod
    def export(self) -> dict[str, Any]:
        """The fields of a Generator that training decides, on the CPU."""

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.random, device=self.random.device)

    def _codes(self, *shape: int) -> Tensor:
        mass = math.erf(TRUNCATION / math.sqrt(2))
        return self._uniform(*shape).mul_(2 * mass).sub_(mass).erfinv_().mul_(math.sqrt(2))

    def _to_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.random.device, torch.float32).contiguous()
