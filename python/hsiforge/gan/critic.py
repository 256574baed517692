"""The critic of a Wasserstein GAN, with the gradient of its penalty in closed form."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

SLOPE = 0.2


def new_layer(
    groups: int, inputs: int, outputs: int, random: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Weights [groups, inputs, outputs] and biases [groups, 1, outputs], as torch.nn.Linear's."""
    values = torch.rand(groups, inputs + 1, outputs, generator=random, device=random.device)
    values = (2 * values - 1) * inputs**-0.5
    return values[:, 1:].clone(), values[:, :1].clone()


def dropout_mask(shape: Sequence[int], rate: float, random: torch.Generator) -> Tensor:
    draws = torch.rand(shape, generator=random, device=random.device)
    return draws.ge_(rate).mul_(1 / (1 - rate))


class Critic:
    """Leaky-ReLU perceptrons, one per group, that score samples [groups, n, D] with their labels.

    Such a network is piecewise linear, so its slope in a sample is a plain product of its weights
    and gates, and the penalty on that slope needs no second pass of autograd.
    """

    def __init__(
        self, groups: int, widths: Sequence[int], dropout: float, random: torch.Generator
    ) -> None:
        parts = [
            part
            for inputs, outputs in itertools.pairwise([*widths, 1])
            for part in new_layer(groups, inputs, outputs, random)
        ][:-1]  # a last bias would cancel out of every loss
        # One vector, so that the optimiser takes one step and not one per layer.
        self.parameters = torch.cat([part.flatten() for part in parts])
        self.parameters.grad = torch.zeros_like(self.parameters)

        def views(flat: Tensor) -> list[Tensor]:
            pieces = flat.split([part.numel() for part in parts])
            return [piece.view(part.shape) for piece, part in zip(pieces, parts, strict=True)]

        values, gradients = views(self.parameters), views(self.parameters.grad)
        self.weights, self.biases = values[::2], values[1::2]
        self._weight_gradients, self._bias_gradients = gradients[::2], gradients[1::2]
        self._dropout, self._random = dropout, random

    def slopes(self, samples: Tensor, labels: Tensor) -> Tensor:
        """The gradient of each sample's score in that sample."""
        _, _, deltas = self._passes(torch.cat([samples, labels], -1))
        return deltas[0] @ self.weights[0][:, : samples.shape[-1]].mT

    def set_gradients(
        self, real: Tensor, fake: Tensor, labels: Tensor, penalty: float, one_sided: bool
    ) -> None:
        """Fills parameters.grad for each group's loss: the mean score of the fake samples less
        that of the real, plus `penalty` times the mean of (|slope| - 1)² between the two."""
        groups, count, size = real.shape
        between = torch.rand(groups, count, 1, generator=self._random, device=real.device)
        samples = torch.cat([real, fake, real.lerp(fake, between)], 1)
        activations, gates, deltas = self._passes(torch.cat([samples, labels.repeat(1, 3, 1)], -1))

        first_weights = self.weights[0][:, :size]
        slopes = deltas[0][:, 2 * count :] @ first_weights.mT
        norms = torch.linalg.vector_norm(slopes, dim=-1, keepdim=True).clamp_(min=1e-12)
        excess = (norms - 1).clamp_(min=0) if one_sided else norms - 1
        tangent = slopes.mul_(excess.div_(norms).mul_(2 * penalty))

        # A weight's gradient is the product of what enters it and the delta that leaves it. For the
        # penalty, what enters is its gradient in the slopes, carried forward through the gates.
        for index, entering in enumerate(activations):
            entering[:, :count].neg_()
            entering[:, 2 * count :, : tangent.shape[-1]] = tangent
            if index == 0:
                entering[:, 2 * count :, size:] = 0
            if index == len(gates):
                torch.sum(entering, 1, out=self._weight_gradients[index][..., 0])
                break
            delta = deltas[index]
            torch.bmm(entering.mT, delta, out=self._weight_gradients[index])
            fake_less_real = delta[:, count : 2 * count] - delta[:, :count]
            torch.sum(fake_less_real, 1, keepdim=True, out=self._bias_gradients[index])
            tangent = tangent @ (self.weights[index] if index else first_weights)
            tangent *= gates[index][:, 2 * count :]
        assert self.parameters.grad is not None
        self.parameters.grad /= count

    def _passes(self, inputs: Tensor) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Each layer's input, and each hidden layer's gate and the score's gradient before it."""
        activations, gates = [inputs], []
        for weight, bias in zip(self.weights[:-1], self.biases, strict=True):
            values = torch.baddbmm(bias, activations[-1], weight)
            gate = values.sign().clamp_(min=SLOPE)
            if self._dropout:
                gate *= dropout_mask(gate.shape, self._dropout, self._random)
            gates.append(gate)
            activations.append(values.mul_(gate))
        deltas = [gates[-1] * self.weights[-1].mT]
        for weight, gate in zip(self.weights[-2:0:-1], gates[-2::-1], strict=True):
            deltas.insert(0, (deltas[0] @ weight.mT).mul_(gate))
        return activations, gates, deltas
