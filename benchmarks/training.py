"""One generator step of the paper's preset, with its five critic steps."""

import torch
from torch import nn

from benchmarks.harness import Case
from hsiforge.gan import paper_preset, training
from hsiforge.gan.model import Pixels


def eager_step(real, labels):
    """The loop as it is usually written."""
    (count, bands), materials, device = real.shape, labels.shape[1], real.device
    generator = nn.Sequential(
        *(nn.Linear(paper_preset.LATENT + materials, 16), nn.Dropout(0.1), nn.LeakyReLU(0.2)),
        *(nn.Linear(16, 64), nn.Dropout(0.1), nn.LeakyReLU(0.2)),
        *(nn.Linear(64, bands), nn.LeakyReLU(0.05)),
    ).to(device)
    critic = nn.Sequential(
        nn.Linear(bands + materials, 64), nn.Dropout(0.2), nn.LeakyReLU(0.2), nn.Linear(64, 1)
    ).to(device)
    for_generator, for_critic = (
        torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.99)) for net in (generator, critic)
    )

    def draw():
        rows = torch.randint(count, [paper_preset.BATCH], device=device)
        codes = nn.init.trunc_normal_(
            real.new_empty(paper_preset.BATCH, paper_preset.LATENT), a=-0.7, b=0.7
        )
        return real[rows], generator(torch.cat([codes, labels[rows]], 1)), labels[rows]

    def step():
        for _ in range(5):
            with torch.no_grad():
                true, fake, label = draw()
            between = true.lerp(
                fake, torch.rand(paper_preset.BATCH, 1, device=device)
            ).requires_grad_()
            scores = [critic(torch.cat([each, label], 1)) for each in (true, fake, between)]
            (slopes,) = torch.autograd.grad(scores[2].sum(), between, create_graph=True)
            for_critic.zero_grad()
            (
                scores[1].mean() - scores[0].mean() + 10 * (slopes.norm(dim=1) - 1).square().mean()
            ).backward()
            for_critic.step()
        _, fake, label = draw()
        for_generator.zero_grad()
        (3e-5 * fake.diff().abs().sum() - critic(torch.cat([fake, label], 1)).mean()).backward()
        for_generator.step()

    return step


def cases(work):
    real, labels = (
        torch.rand(6000, work.bands),
        torch.eye(work.materials)[torch.arange(6000) % work.materials],
    )
    pixels = Pixels(real.double(), labels.double(), torch.ones(60, 100, dtype=torch.bool))
    model = paper_preset.PaperModel(pixels, torch.Generator(work.device))
    trainer = training.Trainer(model, model.schedule)

    def step():
        with training.repeatable():
            trainer.step()

    peers = {"eager PyTorch": eager_step(real.to(work.device), labels.to(work.device))}
    yield Case("WGAN step, paper preset", step, peers, tuple(peers))
