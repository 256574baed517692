import math

import torch
from torch import nn

from benchmarks.harness import Case, compiled
from hsiforge.gan import Generator, paper, realistic
from hsiforge.gan.generator import Scale, Texture

CHUNK = 512


def random_generator(work, widths, slopes, **more):
    """Speed does not depend on the weights, and random ones serve any bands and materials."""
    sizes = zip(widths, [*widths[1:], work.bands], strict=True)
    layers = [
        (torch.randn(work.materials, n, m) / n, torch.rand(work.materials, m)) for n, m in sizes
    ]
    return Generator(layers, slopes, tuple(map(str, range(work.materials))), 0.7, 0.8, **more)


def default_generator(work):
    count, inputs = work.materials, realistic.LATENT + 1
    return random_generator(
        work,
        [inputs, realistic.HIDDEN + inputs, inputs],
        (0.2, 0.0, 0.0),
        scale=Scale(torch.ones(count, count, count), torch.ones(count)),
        texture=Texture(torch.tensor([3.0, 9.0]).repeat(count, 1), torch.full((count, 2, 4), 0.4)),
    )


def authors_render(work):
    """The network of Palsson et al., on abundances [P, R]."""
    network = (
        nn.Sequential(
            *(nn.Linear(paper.LATENT + work.materials, 16), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Linear(16, 64), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Linear(64, work.bands), nn.LeakyReLU(0.05, inplace=True)),
        )
        .to(work.device)
        .requires_grad_(False)
    )
    one_hot, mass = torch.eye(work.materials, device=work.device), math.erf(0.7 / math.sqrt(2))

    def render(shares):
        ranks = torch.rand(*shares.shape, paper.LATENT + 1, device=work.device)
        codes = ((2 * ranks[..., 1:] - 1) * mass).erfinv() * math.sqrt(2)
        spectra = network(torch.cat([codes, (1 - 0.2 * ranks[..., :1]) * one_hot], -1))
        return torch.bmm(shares[:, None], spectra)[:, 0]

    return render


def chunked(render, maps, bands):
    shares = maps.flatten(0, -2)
    cube = shares.new_empty(len(shares), bands)
    for part, out in zip(shares.split(CHUNK), cube.split(CHUNK), strict=True):
        out.copy_(render(part))
    return cube


def cases(work):
    maps, render = work.abundances(), authors_render(work)
    whole = compiled(render)
    peers = {"torch.compile": lambda: whole(maps.flatten(0, 1))}
    if work.device == "cpu":
        peers["chunked PyTorch"] = lambda: chunked(render, maps, work.bands)
    default = default_generator(work)
    theirs = random_generator(work, [paper.LATENT + 1, *paper.HIDDEN], paper.SLOPES)
    yield Case("render, default", lambda: default.render(maps), peers, tuple(peers))
    yield Case("render, paper's network", lambda: theirs.render(maps), peers, tuple(peers))
    yield Case("render, no scale or texture", lambda: default.render(maps, scale=False, texture=0))
    yield Case("render, with noise", lambda: default.render(maps, snr=30))
    if work.device == "cpu":
        array = maps.numpy()
        yield Case("render, from NumPy", lambda: default.render(array))
    else:
        batch = maps.expand(32, -1, -1, -1).contiguous()
        yield Case("render, 32 scenes", lambda: default.render(batch))
