import pytest
import torch
from torch.nn.functional import leaky_relu

from hsiforge.gan.critic import Critic


@pytest.mark.parametrize(
    ("hidden", "one_sided"), [([8], False), ([9, 7], True), ([5, 6, 7], False)]
)
def test_the_closed_form_gradient_equals_autograds(hidden, one_sided):
    random = torch.Generator()
    critic = Critic(2, [6 + 3, *hidden], 0.0, random)
    critic.parameters *= 3.5
    (real, fake), labels = torch.randn(2, 2, 50, 6), torch.rand(2, 50, 3)
    random.manual_seed(1)
    critic.set_gradients(real, fake, labels, 10.0, one_sided)

    weights, biases = (
        [part.clone().requires_grad_() for part in parts]
        for parts in (critic.weights, critic.biases)
    )

    def score(samples):
        values = torch.cat([samples, labels], -1)
        for weight, bias in zip(weights, biases, strict=False):
            values = leaky_relu(values @ weight + bias, 0.2)
        return values @ weights[-1]

    between = real.lerp(
        fake, torch.rand(2, 50, 1, generator=random.manual_seed(1))
    ).requires_grad_()
    (slopes,) = torch.autograd.grad(score(between).sum(), between, create_graph=True)
    excess = slopes.norm(dim=-1) - 1
    assert excess.max() > 0
    penalty = (excess.clamp(min=0) if one_sided else excess).square().sum()
    ((score(fake).sum() - score(real).sum() + 10 * penalty) / 50).backward()
    layers = [part for pair in zip(weights, biases, strict=False) for part in pair] + weights[-1:]
    wanted = torch.cat([part.grad.flatten() for part in layers])
    torch.testing.assert_close(critic.parameters.grad, wanted, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(critic.slopes(between.detach(), labels), slopes)
