"""Hapke's (2012) model one value at a time, from the phase angle, in the symbols of his book.

It shares no step with reference/hapke.py or the kernels. Its formulas, and its choices at g = 0 and
for widths of 0, are those of the program HapkeLROC in the USGS's ISIS.
"""

from math import acos, cos, exp, log, pi, radians, sin, sqrt, tan


def porosity_factor(phi):
    covered = 1.209 * phi ** (2 / 3)
    return -log(1 - covered) / covered if phi else 1.0


def double_henyey_greenstein(g, b, c):
    backward, forward = (
        (1 - b * b) / (1 + side * 2 * b * cos(g) + b * b) ** 1.5 for side in (-1, 1)
    )
    return (1 + c) / 2 * backward + (1 - c) / 2 * forward


def henyey_greenstein(g, b, c):
    return (1 - b * b) / (1 + 2 * b * cos(g) + b * b) ** 1.5


def legendre(g, b, c):
    return 1 + b * cos(g) + c * (1.5 * cos(g) ** 2 - 0.5)


def chandrasekhar(x, w):
    r0 = (1 - sqrt(1 - w)) / (1 + sqrt(1 - w))
    return 1 / (1 - w * x * (r0 + (1 - 2 * r0 * x) / 2 * log((1 + x) / x)))


def rough(i, e, g, theta):
    """The effective cosines of i and e, and the shadowing S."""
    if theta == 0:
        return cos(i), cos(e), 1.0
    across = sin(i) * sin(e)
    psi = acos(max(-1, min(1, (cos(g) - cos(i) * cos(e)) / across))) if across else 0.0
    chi, half = 1 / sqrt(1 + pi * tan(theta) ** 2), sin(psi / 2) ** 2

    def e1(x):
        return exp(-2 / pi / tan(theta) / tan(x)) if x else 0.0

    def e2(x):
        return exp(-1 / pi / tan(theta) ** 2 / tan(x) ** 2) if x else 0.0

    def tilted(x, weight):
        return chi * (cos(x) + sin(x) * tan(theta) * weight)

    eta_i, eta_e = (tilted(x, e2(x) / (2 - e1(x))) for x in (i, e))
    if i <= e:
        below = 2 - e1(e) - psi / pi * e1(i)
        mu0 = tilted(i, (cos(psi) * e2(e) + half * e2(i)) / below)
        mu, nearer = tilted(e, (e2(e) - half * e2(i)) / below), cos(i) / eta_i
    else:
        below = 2 - e1(i) - psi / pi * e1(e)
        mu0 = tilted(i, (e2(i) - half * e2(e)) / below)
        mu, nearer = tilted(e, (cos(psi) * e2(i) + half * e2(e)) / below), cos(e) / eta_e
    f = exp(-2 * tan(psi / 2)) if psi < pi else 0.0
    return mu0, mu, mu / eta_e * cos(i) / eta_i * chi / (1 - f + f * chi * nearer)


def radiance_factor(i, e, g, w, b, c, bc0, hc, bs0, hs, theta, phi, p=double_henyey_greenstein):
    """I/F, from angles in degrees and the filling factor phi."""
    i, e, g, theta = map(radians, (i, e, g, theta))
    k, (mu0, mu, shadowing) = porosity_factor(phi), rough(i, e, g, theta)
    hidden = 1 / (1 + tan(g / 2) / hs) if hs else 0.0
    coherent = 0.0 if g else 1.0
    if g and hc:
        u = tan(g / 2) / hc
        coherent = (1 + (1 - exp(-u)) / u) / (2 * (1 + u) ** 2)
    multiple = chandrasekhar(mu0 / k, w) * chandrasekhar(mu / k, w) - 1
    single = p(g, b, c) * (1 + bs0 * hidden)
    return k * w / 4 * mu0 / (mu0 + mu) * (single + multiple) * (1 + bc0 * coherent) * shadowing
