"""Makes a layout from a real scene's abundances: turned views, their looks, jumps and costs."""

import itertools
import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize, pad

from hsiforge.core.arrays import Values
from hsiforge.gan.layout import (
    UNUSABLE,
    Layout,
    inner,
    place_codes,
    place_parts,
    with_turns,
)
from hsiforge.ops.layout import JUMPS, MAX_UNIT, REACH, RING, WHOLE, WINDOW

_PASSES = (2, 4, 6, 8, 8)  # at each level, from the finest
_WINDOW_SIDE = 160  # of the parts that stand for a larger scene
_WINDOWS = 8
_ANGLES = 4  # within a quarter turn
_GRIDDED = 0.15  # of the edges' strength
_WIDEST_HOLE = 3  # pixels from a known one, up to which a hole is taken to be like it
_SEARCHED = 2000  # places among which each jump is the best
_ROUNDS = 16
_STEP = 0.06
_MOST_COST = 4.0  # units
_TRIAL_SIDE = 64  # small, because larger maps are steered at every level
_PROPORTIONS = 4.0  # their weight beside even use
_USES_PER_PLACE = 24  # in each round of balancing
_MOST_CELLS = 200_000
_MOST_TRIALS = 96


def fit(maps: Tensor, random: torch.Generator) -> Layout:
    """For abundances [H, W, R] that are NaN where they are not known."""
    windows = _windows(maps)
    known = windows[0][..., 0].isfinite().sum()
    top = min(max(int(math.log2(math.sqrt(known) / 5)), 1), len(_PASSES) - 1)
    count = max(_ANGLES, len(windows))
    side = math.ceil(math.hypot(*windows[0].shape[:2]) / 2**top) << top
    # Fields and streets keep to one grid. Each map then uses one angle, and several windows the same.
    gridded = _is_gridded(windows)
    groups = count if gridded and len(windows) == 1 else 1
    step = 0 if gridded and len(windows) > 1 else math.pi / 2 / count
    views = [_view(windows[at % len(windows)], step * at, side) for at in range(count)]
    shares, usable = (torch.from_numpy(np.stack(each)).float() for each in zip(*views, strict=True))
    proportions = torch.stack([row.nansum(0) for row in maps]).double().sum(0).clamp(min=1e-9)
    points = _points(shares[usable > 0], random)

    looks, costs, jumps, units, pooled = [], [], [], [], []
    for level in range(top + 1):
        pooled.append(_pooled(shares, level))
        cover = _pooled(usable[..., None], level)[..., 0]
        costs.append(
            torch.where(cover >= min(0.5, float(cover.amax((1, 2)).min())), 0, UNUSABLE).int()
        )
        looks.append(_looks(pooled[-1], points))
        found, unit = _jumps(looks[-1], costs[-1] == 0, groups, random) if level else (None, 0)
        jumps += [] if found is None else [found]
        units.append(unit)
    whole = (shares * (WHOLE - 1)).round().short()
    layout = Layout(
        whole,
        looks,
        costs,
        jumps,
        torch.tensor(units),
        torch.tensor(_PASSES[: top + 1]),
        torch.tensor(groups),
        (proportions / proportions.sum()).float(),
    )
    for level in range(top, 0, -1):
        layout = _balanced(layout, level, pooled[level])
    return layout


def _windows(maps: Tensor) -> list[Tensor]:
    """The part that is known, or of a large scene a few windows that together have its proportions."""
    known = maps[..., 0].isfinite()
    rows, columns = known.any(1).nonzero()[:, 0], known.any(0).nonzero()[:, 0]
    maps = maps[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if max(maps.shape[:2]) <= _WINDOW_SIDE:
        return [maps]
    lasts = [max(0, side - _WINDOW_SIDE) for side in maps.shape[:2]]
    starts = [np.unique(np.linspace(0, last, min(32, 2 + last // 60), dtype=int)) for last in lasts]
    windows = [
        maps[y : y + _WINDOW_SIDE, x : x + _WINDOW_SIDE] for y, x in itertools.product(*starts)
    ]
    sums = torch.stack([each.nansum((0, 1)) for each in windows]).double()
    wanted, fill = normalize(sums.sum(0), 1, 0).sqrt(), sums.sum(1) / sums.sum(1).max()
    chosen: list[int] = []
    for _ in range(_WINDOWS):
        # Roots, so that a rare material counts.
        misfit = (normalize(sums + sums[chosen].sum(0), 1, 1).sqrt() - wanted).norm(dim=1)
        misfit += (
            0.2 * (1 - fill)
            + (fill == 0) * 100
            + torch.tensor(chosen).long().bincount(minlength=len(fill))
        )
        chosen.append(int(misfit.argmin()))
    return [windows[at] for at in chosen]


def _is_gridded(windows: list[Tensor]) -> bool:
    """Whether edges favour two directions at right angles, and more than they favour any one."""
    from scipy.ndimage import gaussian_filter

    one, two, total = 0j, 0j, 1e-12
    for window in windows:
        filled = _filled(window)[0]
        down, across = (
            gaussian_filter(filled, (1.5, 1.5, 0), (*order, 0)) for order in ((1, 0), (0, 1))
        )
        doubled = (across + 1j * down) ** 2  # so that an edge and its reverse agree
        one, total = one + doubled.sum(), total + np.abs(doubled).sum()
        two += (doubled**2 / (np.abs(doubled) + 1e-12)).sum()
    return abs(two) > max(abs(one), _GRIDDED * total)


def _filled(window: Tensor) -> tuple[Values, Values]:
    """With each hole like the nearest known pixel, and how far that is."""
    from scipy.ndimage import distance_transform_edt

    depth, nearest = distance_transform_edt(window[..., 0].isnan().numpy(), return_indices=True)
    return window.double().numpy()[*nearest], depth


def _view(window: Tensor, angle: float, side: int) -> tuple[Values, Values]:
    """The abundances [side, side, R] of the window turned by that angle, and where they can be used."""
    from scipy import ndimage

    filled, depth = _filled(window)
    # About a whole pixel, so that at angle 0 nothing is interpolated.
    y, x = np.indices((side, side)) - side // 2
    centre, last = (
        np.array(depth.shape)[:, None, None] // 2,
        np.array(depth.shape)[:, None, None] - 1,
    )
    cosine, sine = math.cos(angle), math.sin(angle)
    places = np.stack([cosine * y - sine * x, sine * y + cosine * x]) + centre
    inside = ((places > -0.5) & (places < last + 0.5)).all(0)
    places = places.clip(0, last)
    closest = tuple(places.round().astype(int))
    turned = np.stack(
        [
            ndimage.map_coordinates(each, places, mode="nearest")
            for each in np.moveaxis(filled, -1, 0)
        ],
        -1,
    )
    # Interpolation would put a trace of every material nearby into a pure pixel.
    turned = np.where(filled[closest] > 0, np.maximum(turned, 0.1 * filled[closest]), 0)
    return turned / turned.sum(-1, keepdims=True), inside & (depth[closest] <= _WIDEST_HOLE)


def _pooled(views: Tensor, level: int) -> Tensor:
    return avg_pool2d(views.movedim(-1, 1), 1 << level).movedim(1, -1)


def _stretched(shares: Tensor) -> Tensor:
    """A little of a material shows more than a little more of it."""
    return (shares + 0.05).sqrt()


def _points(shares: Tensor, random: torch.Generator) -> Tensor:
    """[R + 1, 4]: takes stretched abundances and a 1 to four channels from 0 to 127."""
    materials = shares.shape[1]
    points = torch.eye(materials, 4)
    if materials > 4:  # as far apart on a sphere as they can get
        points = normalize(torch.randn(materials, 4, generator=random), dim=1)
        for _ in range(200):
            gaps = points[:, None] - points
            points = normalize(
                points + 0.05 * (gaps / (gaps.norm(dim=2, keepdim=True) + 0.1) ** 3).sum(1), dim=1
            )
    stretched = _stretched(shares)
    points = points / stretched.std(0, correction=0).clamp(min=0.05).sqrt()[:, None]
    low, high = (stretched @ points).aminmax(dim=0)
    return torch.cat([points, -low[None]]) * (127 / (high - low).max().clamp(min=1e-3))


def _looks(shares: Tensor, points: Tensor) -> Tensor:
    channels = (_stretched(shares) @ points[:-1] + points[-1]).movedim(-1, 1)
    ringed = pad(channels, [RING] * 4, mode="replicate").movedim(1, -1)
    return ringed.round().clamp(0, 127).to(torch.uint8).contiguous()


def _jumps(
    looks: Tensor, usable: Tensor, groups: int, random: torch.Generator
) -> tuple[Tensor, int]:
    """Places [V, S, S, JUMPS] that look like each one, and how unlike they are on average."""
    turned, span = with_turns(looks), 2 * REACH + 1
    around = (
        turned[:, RING - REACH : REACH - RING, RING - REACH : REACH - RING]
        .unfold(1, span, 1)
        .unfold(2, span, 1)
    )
    weights = torch.tensor(WINDOW).float().sqrt()

    def windows(codes: Tensor) -> Tensor:
        return (around[place_parts(codes)] * weights * weights[:, None]).flatten(1)

    codes = place_codes(len(turned), usable.shape[1])
    jumps, gaps = codes[::4, ..., None].repeat(1, 1, 1, JUMPS), []
    for members, jump in itertools.product(torch.eye(groups, dtype=torch.bool), range(JUMPS)):
        own = usable & members.repeat_interleave(len(usable) // groups)[:, None, None]
        places = codes[with_turns(own)]
        some = places[torch.randperm(len(places), generator=random)]
        some = some[: min(_SEARCHED, -(-len(places) // JUMPS))]
        theirs, (other_view, other_y, other_x), best = windows(some), place_parts(some), []
        for part in codes[::4][own].split(4096):
            view, y, x = place_parts(part[:, None])
            # A place beside it would lead to nothing new.
            beside = (
                (view == other_view)
                & ((y - other_y).abs() <= REACH)
                & ((x - other_x).abs() <= REACH)
            )
            distances = torch.cdist(windows(part), theirs)
            best.append((distances + beside * distances.max()).argmin(1))
            gaps.append(distances.gather(1, best[-1][:, None]).square())
        jumps[..., jump][own] = some[torch.cat(best)]
    return jumps, min(int(torch.cat(gaps).mean()) + 1, MAX_UNIT)


def _balanced(layout: Layout, level: int, shares: Tensor) -> Layout:
    """With costs at that level under which trial maps use every place about as often, and have the
    example's proportions. Left alone they would favour plain places, which fit anywhere."""
    usable, unit = layout.costs[level] == 0, float(layout.units[level])
    turned_shares, side = with_turns(shares), usable.shape[1]
    cells = min(_USES_PER_PLACE * int(usable.sum()) + 20_000, _MOST_CELLS)
    count = min(_MOST_TRIALS, -(-cells // (_TRIAL_SIDE >> level) ** 2))
    costs, wanted = torch.zeros(usable.shape), torch.from_numpy(layout.wanted()).repeat(count, 1)
    for done in range(_ROUNDS):
        scenes = torch.arange(count) + count * done
        choices = (scenes % 16 + 0.5) / 16
        trial = layout.levels(scenes, level, [_TRIAL_SIDE] * 2, wanted, choices, all_steered=False)
        view, y, x = place_parts(
            inner(next(itertools.islice(trial, layout.top - level, None))).long()
        )
        uses = ((view * side + y) * side + x).flatten().bincount(minlength=4 * usable.numel())
        uses = uses.view(-1, side, side).float()
        found = torch.einsum("vyx,vyxr->r", uses, turned_shares) / uses.sum()
        uses = torch.stack([uses[turns::4].rot90(-turns, (1, 2)) for turns in range(4)]).sum(0)
        even = uses.sum() / usable.sum()
        excess = (found - layout.proportions) / (found + layout.proportions + 0.02)
        step = _STEP * min(1, 2 * (1 - done / _ROUNDS))
        costs += step * (
            ((uses + 0.1 * even) / (1.1 * even)).log() + _PROPORTIONS * shares @ excess
        )
        costs = (costs - costs[usable].mean()).clamp(-_MOST_COST, _MOST_COST)
        tables = list(layout.costs)
        tables[level] = torch.where(usable, (costs * unit).round().int(), UNUSABLE)
        layout = replace(layout, costs=tables)
    return layout
