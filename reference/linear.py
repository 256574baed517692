import torch


def mix(abundances, endmembers):
    return (abundances[..., None] * endmembers).sum(-2)


def total_variation(x, dims):
    return sum(x.diff(dim=dim).abs().sum() for dim in dims)


def blur(values, taps, dim):
    length, radius = values.shape[dim], len(taps) // 2
    places = (torch.arange(length)[:, None] + torch.arange(-radius, radius + 1)).clamp(
        0, length - 1
    )
    return (values.movedim(dim, -1)[..., places] @ taps).movedim(-1, dim)


def scale(abundances, control, warp):
    warped = abundances * warp / (abundances @ warp)[..., None]
    return torch.einsum("...i,...j,rij->...r", warped, warped, control)
