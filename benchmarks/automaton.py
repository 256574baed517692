import numba
import numpy as np
import torch

import hsiforge as hf
from benchmarks.harness import Case, compiled

ITERATIONS = 400


@numba.njit(parallel=True, fastmath=True)
def numba_automaton(maps, iterations, first=0):
    """With a counter-based hash and no branches, several times faster than np.random would be."""
    height, width, materials = maps.shape
    old, new = maps.copy(), np.empty_like(maps)
    for step in range(first, first + iterations):
        for y in numba.prange(height):
            for x in range(width):
                bits = np.uint64((step * height + y) * width + x) * np.uint64(0x9E3779B97F4A7C15)
                bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
                chance, place = np.int64(bits >> np.uint64(48)), np.int64(bits >> np.uint64(40)) & 7
                place += place >= 4
                ny = np.uint64(min(max(y + place // 3 - 1, 0), height - 1))
                nx = np.uint64(min(max(x + place % 3 - 1, 0), width - 1))
                weight = np.float32(chance < 45875) - np.float32(0.5) * np.float32(chance < 13107)
                for m in range(materials):
                    new[y, x, m] = old[y, x, m] + weight * (old[ny, nx, m] - old[y, x, m])
        old, new = new, old
    return old


@numba.njit(parallel=True, fastmath=True)
def plain_numba_automaton(maps, iterations):
    """The rule as one would first write it."""
    height, width, materials = maps.shape
    old, new = maps.copy(), np.empty_like(maps)
    for _ in range(iterations):
        for y in numba.prange(height):
            for x in range(width):
                chance, place = np.random.random(), np.random.randint(8)
                place += place >= 4
                ny = min(max(y + place // 3 - 1, 0), height - 1)
                nx = min(max(x + place % 3 - 1, 0), width - 1)
                for m in range(materials):
                    if chance < 0.2:
                        new[y, x, m] = 0.5 * (old[y, x, m] + old[ny, nx, m])
                    else:
                        new[y, x, m] = old[ny, nx, m] if chance < 0.7 else old[y, x, m]
        old, new = new, old
    return old


def torch_step(maps):
    height, width, _ = maps.shape
    chance, place = torch.rand(2, height, width, device=maps.device)
    place = (place * 8).long()
    place = place + (place >= 4)
    y = (torch.arange(height, device=maps.device)[:, None] + place // 3 - 1).clamp(0, height - 1)
    x = (torch.arange(width, device=maps.device) + place % 3 - 1).clamp(0, width - 1)
    weight = (chance < 0.7).float() - 0.5 * (chance < 0.2).float()
    return maps + weight[..., None] * (maps[y, x] - maps)


def cases(work):
    start = hf.abundance.voronoi(work.size, work.materials, device=work.device).to(
        getattr(torch, work.dtype)
    )
    step = compiled(torch_step)

    def torch_automaton():
        maps = start
        for _ in range(ITERATIONS):
            maps = step(maps)
        return maps

    peers = {"torch.compile": torch_automaton}
    if work.device == "cpu":  # where torch.compile is slower than either
        peers = {
            "tuned Numba": lambda: numba_automaton(start.numpy(), ITERATIONS),
            "plain Numba": lambda: plain_numba_automaton(start.numpy(), ITERATIONS),
        }
    yield Case(
        "automaton, 400 iterations", lambda: hf.abundance.automaton(start), peers, tuple(peers)
    )
