import torch
from torch.nn.functional import leaky_relu, pad

from reference import random
from reference.render import lattice


def affine(values, matrix):
    return matrix[..., 0, :] + (values[..., None] * matrix[..., 1:, :]).sum(-2)


def textured(model, abundances, width, seed, scene, texture, draw, lattices):
    """Standard normals [P, 4], of which those lattices take their parts of the variance."""
    pixel = torch.arange(len(abundances))
    normals = random.normal(random.words(seed, scene, random.MODES, pixel, draw))
    if not texture:
        return normals
    variance = torch.einsum("pr,roc->opc", abundances, model.variance)
    normals = normals * (1 - variance[lattices].sum(0)).clamp(min=0).sqrt()
    steps = (model.steps.float() / torch.tensor(texture).float()).round().long().tolist()
    for index in lattices:
        field = lattice(steps[index], seed, scene, index, pixel // width, pixel % width)
        normals = normals + variance[index].sqrt() * field
    return normals


def codes_of(model, abundances, normals):
    hidden = leaky_relu(affine(torch.cat([normals, abundances], 1), model.first), 0.2)
    shift, gain = affine(leaky_relu(affine(hidden, model.second), 0.2), model.third).chunk(2, 1)
    return shift + gain * normals


def from_modes(model, abundances, codes, draw, normals):
    """[P, 32]: the blend of the two modes that most of a window, placed by `draw`, falls on;
    and whether it falls on two."""
    leader, pixels = abundances.argmax(1), torch.arange(len(codes))
    context = torch.cat([codes, abundances @ model.measures], 1)
    gates = torch.cat([model.gates[..., :1, :], model.gates[..., 1:, :].triu()], -2)
    whitened = torch.cat(
        [affine(context[part, None], gates[leader[part]]) for part in pixels.split(512)]
    )
    logs = model.odds[leader] - whitened.square().sum(-1) / 2
    logs[torch.arange(logs.shape[1]) >= model.counts[leader, None]] = -torch.inf
    chances = pad(((logs - logs.amax(1, True)).exp() - 0.01).clamp(min=0), (0, 1))
    ends = chances.cumsum(1)
    low = draw[:, None] * (ends[:, -1:] - 1 / 64)
    covers, modes = (
        (ends.minimum(low + 1 / 64) - (ends - chances).maximum(low)).clamp(min=0).topk(2)
    )
    total = 0
    for cover, mode in zip(
        (covers / covers.sum(1, True)).T, modes.T.clamp(max=logs.shape[1] - 1), strict=True
    ):
        inputs = torch.cat([whitened[pixels, mode].clamp(-3.5, 3.5), normals], 1)
        total = total + cover[:, None] * affine(inputs, model.maps[leader, mode])
    return total, covers[:, 1] > 0


def components(model, abundances, scale, seed, scene, spread, impurity, texture):
    """The op's three results for one scene's abundances [H, W, R] in float64, and where modes blend."""
    model = type(model)(*(each.double() if each.is_floating_point() else each for each in model))
    height, width, _ = abundances.shape
    weights = (abundances if scale is None else abundances * scale).flatten(0, 1).double()
    abundances = abundances.flatten(0, 1).double()
    place = model, abundances, width, seed, scene, texture
    codes, leading = (
        codes_of(model, abundances, textured(*place, 0, [0, 1, 2, 3])),
        textured(*place, 1, [4]),
    )
    pixel = torch.arange(len(codes))[:, None]
    white = random.normal(
        random.words(seed, scene, random.MODES, pixel, torch.arange(2, 8))
    ).flatten(1)
    normals = torch.cat([leading[:, :3], white[:, 3:]], 1)
    found, blended = from_modes(
        model, abundances, codes, torch.special.ndtr(leading[:, 3]), normals
    )
    found = found + (weights[..., None] * affine(codes[:, None], model.loadings)).sum(1)
    size, impurities = (
        spread * (1 - abundances**4 @ (1 - model.trust))[:, None],
        impurity * torch.special.ndtr(white[:, :1]),
    )
    change, mean = found @ model.brightness[:32, None], weights @ model.brightness[32:, None]
    size = torch.where(size * change < -0.95 * mean, -0.95 * mean / change, size)
    rows = torch.cat([size * found[:, :-1], weights + impurities * (weights @ model.drift)], 1)
    results = rows, found[:, -1].clamp(-3, 3).exp(), torch.cat([size, size * codes, impurities], 1)
    return [each.unflatten(0, (height, width)) for each in (*results, blended)]


def confined(endmembers, abundances, ceiling):
    """Endmembers [P, R, B] cut off at the bounds, and then those that are present moved towards a
    bound by the one part of the way that restores their mixture."""
    inside, weights = endmembers.clamp(0, ceiling), abundances[..., None]
    gap = (weights * endmembers).sum(1, True).clamp(0, ceiling) - (weights * inside).sum(1, True)
    ways = torch.where(gap > 0, ceiling, 0.0) - inside
    return inside + (weights > 0) * ways * (gap / (weights * ways).sum(1, True)).nan_to_num(0, 0, 0)
