"""One level of layout synthesis, a cell at a time, with places as (view, y, x)."""

import itertools

import numpy as np
import torch

from reference import random

RING, WHOLE = 4, 1 << 15
WINDOW = np.outer(*[[2, 3, 4, 4, 4, 3, 2]] * 2)[..., None]
AROUND = list(itertools.product((-1, 0, 1), repeat=2))


def decoded(codes):
    codes = np.asarray(codes, np.int64)
    return np.stack([codes >> 20, codes >> 10 & 1023, codes & 1023], -1)


def all_views(shares):
    return np.stack(
        [np.rot90(view, turns) for view in shares.numpy() for turns in range(4)]
    ).astype(np.int64)


def towards_zero(numerator, denominator):
    return np.sign(numerator) * (np.abs(numerator) // denominator)


def refine(tables, parents, choice, scene, seed, level, passes, corner, size, wanted, steering):
    """The places [*size, 3] of one scene."""
    shares, (unit, past, present) = all_views(tables.shares), steering
    looks = tables.looks.numpy()[..., None].view(np.uint8).astype(np.int64)
    costs, side, top = tables.costs.numpy(), shares.shape[1], parents is None
    starts = decoded(tables.starts[int(choice * len(tables.starts))])
    y, x = np.indices(size)
    if top:  # a torus
        y, x = (
            RING + (each - RING) % (length - 2 * RING)
            for each, length in zip((y, x), size, strict=True)
        )
    moving = np.zeros(size, bool)
    moving[RING:-RING, RING:-RING] = True

    def words(step):
        rows = torch.from_numpy(y + corner[0]) << 10 | level << 6 | step
        return random.words(
            seed, scene, random.LAYOUT, torch.from_numpy(x + corner[1]), rows
        ).numpy()

    def any_start(first, second):
        material = (
            0 if wanted is None else np.searchsorted(np.cumsum(wanted)[:-1], first % WHOLE, "right")
        )
        return starts[material, second * starts.shape[1] >> 32]

    if top:
        grid = any_start(*np.moveaxis(words(0)[..., :2], -1, 0))
    else:
        down, across = y + corner[0], x + corner[1]
        grid = decoded(parents)[down // 2, across // 2] * [1, 2, 2] + np.stack(
            [0 * y, down % 2, across % 2], -1
        )
    lacked = 0
    for turn in range(passes):
        pulls, drawn, new = np.zeros(shares.shape[-1], np.int64), words(1 + turn), grid.copy()
        if wanted is not None:
            found = shares[*grid[moving].T].sum(0) // moving.sum()
            lack = towards_zero((wanted - found) * WHOLE, wanted + found + WHOLE // 16)
            pulls = lacked + towards_zero(lack * (past + present), 8)
            lacked = lacked + towards_zero(lack * past, 8)
        seen = looks[grid[..., 0], grid[..., 1] + RING, grid[..., 2] + RING]
        for i, j in np.argwhere(moving & ((y + x + sum(corner) + turn) % 2 == 0)):
            near = [(0, 0), *AROUND]
            candidates = [(grid[i + a, j + b] - [0, a, b], False) for a, b in near]
            if tables.jumps.numel():
                candidates.append((decoded(tables.jumps[*grid[i, j], drawn[i, j, 0] % 4]), True))
                candidates += [(any_start(*drawn[i, j, 1:3]), True)] * top
            least = np.inf
            for (view, a, b), is_jump in candidates:
                if 0 <= a < side and 0 <= b < side:
                    theirs = looks[view, a + RING - 3 : a + RING + 4, b + RING - 3 : b + RING + 4]
                    gap = (WINDOW * (theirs - seen[i - 3 : i + 4, j - 3 : j + 4]) ** 2).sum()
                    pull = towards_zero(
                        towards_zero(pulls @ shares[view, a, b], WHOLE) * unit, WHOLE
                    )
                    if (cost := gap + is_jump * (gap // 5) + costs[view, a, b] - pull) < least:
                        least, new[i, j] = cost, (view, a, b)
        grid = new[y, x]
    return grid


def paint(shares, places, gains, corner, size):
    """The abundances [*size, R] of one scene, in float64."""
    shares, places = all_views(shares)[..., : len(gains)], decoded(places)

    def continued(down, across):
        rows, columns = (
            slice(start + step, start + step + n)
            for start, step, n in zip(corner, (down, across), size, strict=True)
        )
        return places[rows, columns] - [0, down, across]

    own, total = continued(0, 0), 0
    for down, across in AROUND:
        theirs = continued(down, across)
        inside = ((theirs[..., 1:] >= 0) & (theirs[..., 1:] < shares.shape[1])).all(
            -1, keepdims=True
        )
        weight = (2 - abs(down)) * (2 - abs(across))
        total = total + weight * shares[*np.moveaxis(np.where(inside, theirs, own), -1, 0)]
    total = total * (shares[*np.moveaxis(own, -1, 0)] > 0) * gains.double().numpy()
    total = np.where(total.any(-1, keepdims=True), total, gains.double().numpy())
    return torch.from_numpy(total / total.sum(-1, keepdims=True))
