import math

import torch

AUTOMATON, CODES, NOISE, TEXTURE, MODES, LAYOUT = 1, 2, 3, 4, 5, 6
WORD = 0xFFFFFFFF


def philox(counter, key):
    """Philox4x32-7 on int64 tensors that hold 32-bit words."""
    a, b, c, d = torch.broadcast_tensors(*map(torch.as_tensor, counter))
    k0, k1 = key
    for _ in range(7):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57  # these wrap, but keep all 64 bits
        a, b, c, d = (
            (second >> 32 & WORD) ^ b ^ k0,
            second & WORD,
            (first >> 32 & WORD) ^ d ^ k1,
            first & WORD,
        )
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return torch.stack([a, b, c, d], -1)


def words(seed, scene, stage, position, draw):
    """[..., 4]"""
    return philox(
        (position, draw, scene & WORD, scene >> 32 | stage << 16), (seed & WORD, seed >> 32)
    )


def uniform(words):
    return ((words >> 9).double() + 0.5) / 2**23


def normal(words):
    radius = (-2 * uniform(words[..., ::2]).log()).sqrt()
    angle = 2 * math.pi * uniform(words[..., 1::2])
    return torch.stack([radius * angle.cos(), radius * angle.sin()], -1).flatten(-2)


def draw(seed, scene, stage, size, distribution):
    """`distribution` is uniform or normal."""
    runs = torch.arange(-(-size // 64))[:, None]
    return distribution(words(seed, scene, stage, torch.arange(16), runs)).mT.flatten()[:size]


def noise(seed, scene, pixels, bands):
    """[pixels, bands]"""
    quads = torch.arange(-(-pixels // 4))[:, None]
    return normal(words(seed, scene, NOISE, torch.arange(bands), quads)).mT.flatten(0, 1)[:pixels]
