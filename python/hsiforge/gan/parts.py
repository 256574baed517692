"""The parts of a generator store themselves. These are the two small ones, and what all share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from hsiforge.core import checks
from hsiforge.sensor.noise import Levels

Tensors = Mapping[str, Tensor]


def check_tensors(tensors: Tensors, shapes: Mapping[str, Sequence[int | str]]) -> None:
    for name, tensor in tensors.items():
        checks.shape(name, tensor, *shapes[name])
        if not tensor.isfinite().all():
            raise ValueError(f"{name} holds NaN or infinity")


def prefixed(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> dict[str, Tensor]:
    """Undoes `prefixed`, with floating-point tensors as float32."""
    return {
        name.removeprefix(f"{prefix}."): tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in tensors.items()
        if name.startswith(f"{prefix}.")
    }


class Scale(NamedTuple):
    """A Bézier patch over the simplex for each material; csrc/math/scale.h has the formula."""

    control: Tensor  # [R, R, R]
    warp: Tensor  # [R]

    def subset(self, kept: list[int]) -> "Scale":
        return Scale(self.control[kept][:, kept][..., kept], self.warp[kept])


class Noise(NamedTuple):
    """A band's variance is sigma² + photon × signal, times the square of the pixel's gain."""

    sigma: Tensor  # [B]
    photon: Tensor  # [B]

    def for_scenes(self, levels: Levels) -> tuple[Tensor, Tensor, Tensor]:
        """Sigma, photon and the root mean square of the noise, each [N, B], for `gained_levels`."""
        squared_gain, signal = levels
        assert signal is not None
        sigma, photon = (each.expand(signal.shape) for each in self)
        level = (sigma * sigma * squared_gain + photon * signal.clamp(min=0)).sqrt()
        return sigma, photon, level
