"""Hapke's model as docs/hapke-model.md writes it."""

import math

import torch


def terms(incidence, emergence, azimuth, b, c, h, b0, roughness):
    """K, (1 + B) P, x and y, from tensors; each gains a last axis for the bands."""
    k, cos_g, tan_half_g, x, y = geometry_terms(incidence, emergence, azimuth, roughness)
    return [
        k,
        single_scattering(cos_g, tan_half_g, *(each[..., None] for each in (b, c, h, b0))),
        x,
        y,
    ]


def single_scattering(cos_g, tan_half_g, b, c, h, b0):
    """(1 + B) P"""
    backward, forward = 1 - 2 * b * cos_g + b**2, 1 + 2 * b * cos_g + b**2
    phase = (1 - b**2) * (c / (backward * backward.sqrt()) + (1 - c) / (forward * forward.sqrt()))
    return (1 + torch.where(h > 0, b0 * h / (h + tan_half_g), 0)) * phase


def geometry_terms(incidence, emergence, azimuth, roughness):
    """K, cos g, tan(g / 2), x and y."""
    i, e, t = incidence.deg2rad(), emergence.deg2rad(), roughness.deg2rad().tan()
    psi = (180 - (azimuth % 360 - 180).abs()).deg2rad()
    q = (psi / 2).sin() ** 2
    sin2_half_g = ((i - e) / 2).sin() ** 2 + q * i.sin() * e.sin()
    cos_g, tan_half_g = 1 - 2 * sin2_half_g, (sin2_half_g / (1 - sin2_half_g)).sqrt()

    chi, f = 1 / (1 + math.pi * t**2).sqrt(), torch.exp(-2 * (psi / 2).tan().abs())

    def e1(a):
        return torch.exp(-2 / (math.pi * t * a.tan()))

    def e2(a):
        return torch.exp(-1 / (math.pi * t**2 * a.tan() ** 2))

    def eta(a):
        return chi * (a.cos() + t * a.sin() * e2(a) / (2 - e1(a)))

    small, large = torch.minimum(i, e), torch.maximum(i, e)
    d = 2 - e1(large) - psi / math.pi * e1(small)
    m_s = chi * (small.cos() + t * small.sin() * (psi.cos() * e2(large) + q * e2(small)) / d)
    m_l = chi * (large.cos() + t * large.sin() * (e2(large) - q * e2(small)) / d)
    x, y = torch.where(i <= e, m_s, m_l), torch.where(i <= e, m_l, m_s)
    shadowing = y * chi * i.cos() / (eta(i) * eta(e) * (1 - f + f * chi * small.cos() / eta(small)))
    found = shadowing * x / (4 * i.cos() * (x + y)), cos_g, tan_half_g, x, y
    return [term[..., None] for term in found]


def chandrasekhar(u, w, h_function):
    gamma = (1 - w).sqrt()
    if h_function == "1981":
        return (1 + 2 * u) / (1 + 2 * gamma * u)
    r0, log = (1 - gamma) / (1 + gamma), torch.log(1 + 1 / u)
    if h_function == "1993":
        return 1 / (1 - (1 - gamma) * u * (r0 + (1 - r0 / 2 - r0 * u) * log))
    return 1 / (1 - w * u * (r0 + (0.5 - r0 * u) * log))


def reflectance(w, k, single, x, y, h_function="1981"):
    return k * w * (single + chandrasekhar(x, w, h_function) * chandrasekhar(y, w, h_function) - 1)


def albedo(r, k, single, x, y, steps=3):
    """For the H of 1981: Newton's method in gamma, from the isotropic closed form."""
    top = (1 + 2 * x) * (1 + 2 * y)
    rho = r / (k * (single - 1 + top))
    gamma = (((x + y) ** 2 * rho**2 + (1 + 4 * x * y * rho) * (1 - rho)).sqrt() - (x + y) * rho) / (
        1 + 4 * x * y * rho
    )
    for _ in range(steps):
        inverse = 1 / ((1 + 2 * gamma * x) * (1 + 2 * gamma * y))
        w, product = 1 - gamma * gamma, top * inverse
        bracket = single - 1 + product
        slope = -2 * gamma * bracket - w * product * inverse * (2 * (x + y) + 8 * x * y * gamma)
        gamma = (gamma - (w * bracket - r * (1 / k)) / slope).clamp(0, 1)
    return 1 - gamma * gamma
