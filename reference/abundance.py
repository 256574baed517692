import torch

from reference import random


def automaton(maps, seed, scene, steps, p_mix=0.2, p_exchange=0.5, window=3, mix_weight=0.5):
    """One map [H, W, R], through the given step numbers."""
    height, width, _ = maps.shape
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    reach = range(-(window // 2), window // 2 + 1)
    offsets = torch.tensor([(dy, dx) for dy in reach for dx in reach if (dy, dx) != (0, 0)])
    for step in steps:
        word = random.words(seed, scene, random.AUTOMATON, y * width + x, step // 4)[..., step % 4]
        dy, dx = offsets[(word % 65536) * len(offsets) // 65536].unbind(-1)
        neighbour = maps[(y + dy).clamp(0, height - 1), (x + dx).clamp(0, width - 1)]
        chance = (word // 65536)[..., None]
        mixed = maps + (neighbour - maps) * mix_weight
        if mix_weight == 0.5:
            mixed = (maps + neighbour) / 2
        moved = torch.where(chance < round(p_mix * 65536), mixed, neighbour)
        maps = torch.where(chance < round((p_mix + p_exchange) * 65536), moved, maps)
    return maps


def voronoi(sites, height, width, materials):
    """From any sites [K, 3]: row, column, material."""
    dy, dx = (
        torch.arange(height)[:, None, None] - sites[:, 0],
        torch.arange(width)[:, None] - sites[:, 1],
    )
    return torch.eye(materials)[sites[(dy**2 + dx**2).argmin(-1), 2]]


def limit(maps, max_purity, max_materials):
    """Of abundances [..., R]."""
    kept = maps.argsort(dim=-1, descending=True, stable=True).argsort(-1) < max_materials
    even = kept.double() / kept.sum(-1, keepdim=True)
    maps = maps.double() * kept
    if not kept.all():
        maps = maps / maps.sum(-1, keepdim=True)
    purity = maps.amax(-1, keepdim=True)
    blend = (purity - max_purity) / (purity - even.amax(-1, keepdim=True))
    return torch.where(purity > max_purity, maps.lerp(even, blend), maps)
