import math

import torch
from torch.nn.functional import leaky_relu

from reference import random


def network(inputs, layers, slopes):
    """Inputs [R, P, code and purity] to spectra [R, P, B]."""
    for (weight, bias), slope in zip(layers, slopes, strict=True):
        inputs = leaky_relu(
            torch.baddbmm(bias[:, None].to(inputs), inputs, weight.to(inputs)), slope
        )
    return inputs


def lattice(steps, seed, scene, draw, y, x):
    """Four standard normal fields [P, 4], interpolated between the nodes of a triangular lattice."""
    (ux, uy, vx, vy), turn = steps, (scene + 1) % 2**32
    u, v = (x * ux + y * uy + turn * 0xC13F) % 2**32, (x * vx + y * vy + turn * 0x91E1) % 2**32
    total = squares = 0
    for du, dv in (0, 0), (0, 1), (1, 0), (1, 1):
        # Each node's pyramid over its six triangles.
        a, b = (u % 65536).double() / 65536 - du, (v % 65536).double() / 65536 - dv
        weight = (1 - torch.stack([a, b, a - b]).abs().amax(0)).clamp(min=0)[:, None]
        node = (u // 65536 + du) % 65536 * 65536 + (v // 65536 + dv) % 65536
        words = random.words(seed, scene, random.TEXTURE, node, draw)
        total, squares = total + weight * random.normal(words), squares + weight**2
    return total / squares.sqrt()


def textured(white, octaves, seed, scene, material, y, x):
    """Fields [P, 4], from white normals and a material's packed octaves."""
    amplitudes = octaves[:, 4:].double() / 2**24
    fields = white * (1 - amplitudes.square().sum(0)).clamp(min=0).sqrt()
    for index, steps in enumerate(octaves[:, :4].tolist()):
        fields = fields + amplitudes[index] * lattice(
            steps, seed, scene, material * 256 + index, y, x
        )
    return fields


def inputs(materials, count, height, width, seed, scene, truncation, min_purity, texture=None):
    """[R, P, count]: truncated normal codes, and last the purity."""
    pixel, each = torch.arange(height * width), []
    for material in range(materials):
        groups = material * 256 + torch.arange(-(-count // 4))
        words = random.words(seed, scene, random.CODES, pixel[:, None], groups)
        ranks = random.uniform(words)
        if texture is not None:
            where = material, pixel // width, pixel % width
            ranks[:, 0] = torch.special.ndtr(
                textured(random.normal(words[:, 0]), texture[material], seed, scene, *where)
            )
        each.append(ranks.flatten(1)[:, :count])
    ranks, tail = torch.stack(each), math.erfc(truncation / math.sqrt(2)) / 2
    codes = torch.special.ndtri(tail + ranks[..., :-1] * (1 - 2 * tail))
    return torch.cat([codes, 1 - (1 - min_purity) * ranks[..., -1:]], -1)


def pixel_endmembers(layers, slopes, height, width, *draws):
    """[H, W, R, B] in float64; `draws` are the rest of the arguments of `inputs`."""
    spectra = network(inputs(*layers[0][0].shape[:2], height, width, *draws), layers, slopes)
    return spectra.transpose(0, 1).unflatten(0, (height, width))
