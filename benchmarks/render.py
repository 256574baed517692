import math

import torch
from torch import nn

from benchmarks.harness import Case, compiled
from hsiforge.gan import paper_preset

CHUNK = 512


def authors_render(work):
    """The network of Palsson et al., on abundances [P, R]."""
    network = (
        nn.Sequential(
            *(nn.Linear(paper_preset.LATENT + work.materials, 16), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Linear(16, 64), nn.LeakyReLU(0.2, inplace=True)),
            *(nn.Linear(64, work.bands), nn.LeakyReLU(0.05, inplace=True)),
        )
        .to(work.device)
        .requires_grad_(False)
    )
    one_hot, mass = torch.eye(work.materials, device=work.device), math.erf(0.7 / math.sqrt(2))

    def render(shares):
        ranks = torch.rand(*shares.shape, paper_preset.LATENT + 1, device=work.device)
        codes = ((2 * ranks[..., 1:] - 1) * mass).erfinv() * math.sqrt(2)
        spectra = network(torch.cat([codes, (1 - 0.2 * ranks[..., :1]) * one_hot], -1))
        return torch.bmm(shares[:, None], spectra)[:, 0]

    return render


def chunked(render, maps, bands, out=None):
    shares = maps.flatten(0, -2)
    cube = shares.new_empty(len(shares), bands) if out is None else out
    for part, rows in zip(shares.split(CHUNK), cube.split(CHUNK), strict=True):
        rows.copy_(render(part))
    return cube


def cases(work):
    if work.dtype != "float32":
        return
    maps, render = work.abundances(), authors_render(work)
    whole, peers = compiled(render), {}
    if maps.numel() * work.bands <= 1 << 28:  # it holds every pixel's endmembers
        peers["torch.compile"] = lambda: whole(maps.flatten(0, 1))
    if work.device == "cpu":
        peers["chunked PyTorch"] = lambda: chunked(render, maps, work.bands)
        warm = work.rand(work.size**2, work.bands)
        peers["chunked, to warm memory"] = lambda: chunked(render, maps, work.bands, warm)
    default, theirs = work.default_generator(), work.paper_generator()
    yield Case("render, default", lambda: default.render(maps), peers, tuple(peers))
    yield Case("render, paper's network", lambda: theirs.render(maps), peers, tuple(peers))
    yield Case("render, no scale or texture", lambda: default.render(maps, scale=False, texture=0))
    yield Case("render, with noise", lambda: default.render(maps, snr=30))
    yield Case("render, with learned noise", lambda: default.render(maps, snr="learned"))
    yield Case("per-pixel endmembers, default", default.render(maps).pixel_endmembers)
    if work.device == "cpu":
        array = maps.numpy()
        yield Case("render, from NumPy", lambda: default.render(array))
    else:
        batch = maps.expand(32, -1, -1, -1).contiguous()
        yield Case("render, 32 scenes", lambda: default.render(batch))
