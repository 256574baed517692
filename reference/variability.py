"""ELMM and PLMM in NumPy, on a cube [H, W, B]. Maps are [R, H, W].

With `explicit` each pixel's endmembers are made, as in the papers. Without, their products come
from the same identities that the kernel uses, which makes this the benchmarks' strongest peer.
"""

import numpy as np


def on_simplex(gram, products, free, sum_to_one=True):
    """Each pixel's minimum of a'Ga / 2 - q'a, by pivoting from the guess `free` at its support. G is
    [R, R, N], and the others [R, N]."""
    count, found, left = len(products), np.empty_like(products), np.arange(products.shape[1])
    for turn in range(500):
        sides = np.stack([products * free, 1.0 * free], 1)
        system = np.concatenate([gram * (free & free[:, None]), sides], 1)
        for i in range(count):
            system[i, i] += ~free[i]
            system[i, i + 1 :] /= system[i, i]
            system[i + 1 :, i + 1 :] -= system[i + 1 :, i, None] * system[i, i + 1 :]
        for i in range(count - 1, 0, -1):
            system[:i, count:] -= system[:i, i, None] * system[i, count:]
        shares, along = system[:, count], system[:, count + 1]
        multiplier = (1 - shares.sum(0)) / along.sum(0) if sum_to_one else 0
        found[:, left] = shares = shares + multiplier * along
        gains = products + multiplier - np.einsum("ijn,jn->in", gram, shares)
        wrong = np.where(free, shares < 0, gains > 1e-11 * np.abs(products).max())
        if turn > 4:  # one change at a time cannot go round in a circle
            wrong &= wrong.cumsum(0) == 1
        if not len(again := np.flatnonzero(wrong.any(0))):
            return found
        gram, products, free = (each.take(again, -1) for each in (gram, products, free ^ wrong))
        left = left[again]
    raise ArithmeticError("the pivoting did not end")


def own_endmembers(spectra, endmembers, shares, scale, tightness):
    """[N, R, B]: the S with the least |y - a'S|^2 + t |S - pM|^2, from a and p [N, R]."""
    residual = spectra - (shares * scale) @ endmembers
    weights = shares / (tightness + np.square(shares).sum(1, keepdims=True))
    own = weights[:, :, None] * residual[:, None]
    own += scale[:, :, None] * endmembers
    return own


class _Fit:
    def __init__(self, cube, endmembers, tightness, explicit):
        self.spectra, self.shape = cube.reshape(-1, cube.shape[-1]), (-1, *cube.shape[:2])
        self.tightness, self.explicit = tightness, explicit
        self.squares = np.einsum("nb,nb->n", self.spectra, self.spectra)
        height, width = cube.shape[:2]
        self.across = np.zeros((len(endmembers), height, width + 1))
        self.down = np.zeros((len(endmembers), height + 1, width))
        self.use(endmembers)

    def use(self, endmembers):
        self.endmembers, self.gram = endmembers, endmembers @ endmembers.T
        self.products = np.asarray(endmembers.astype(self.spectra.dtype) @ self.spectra.T, float)

    def start(self, sum_to_one):
        grams = np.broadcast_to(self.gram[..., None], (len(self.gram), *self.products.shape))
        shares = on_simplex(grams, self.products, np.ones(self.products.shape, bool), sum_to_one)
        return shares / shares.sum(0)

    def terms(self, shares, scale):
        """SS', Sy, and the products of the rows of S with those of M."""
        if self.explicit:
            own = own_endmembers(self.spectra, self.endmembers, shares.T, scale.T, self.tightness)
            parts = own @ own.transpose(0, 2, 1), (own @ self.spectra[..., None])[..., 0]
            gram, products = (np.ascontiguousarray(np.moveaxis(each, 0, -1)) for each in parts)
            return gram, products, np.einsum("nrb,rb->rn", own, self.endmembers)
        amounts, weights = shares * scale, shares / (self.tightness + np.square(shares).sum(0))
        along = self.products - self.gram @ amounts
        with_pixel = self.squares - np.einsum("rn,rn->n", amounts, self.products)
        square = with_pixel - np.einsum("rn,rn->n", amounts, along)
        half = (scale * along + weights * (square / 2)) * weights[:, None]
        gram = scale * scale[:, None] * self.gram[..., None]
        gram += half
        gram += half.transpose(1, 0, 2)
        overlaps = scale * self.gram.diagonal()[:, None] + weights * along
        return gram, scale * self.products + weights * with_pixel, overlaps

    def abundances(self, gram, products, shares, steps, step, kept, limit):
        """Primal-dual steps, with a flow on each edge."""
        gram[np.diag_indices(len(gram))] += 8 * step
        for _ in range(steps if step else 1):
            pull = (np.diff(self.across, axis=2) + np.diff(self.down, axis=1)).reshape(shares.shape)
            old, shares = shares, on_simplex(gram, products + 8 * step * shares + pull, shares > 0)
            ahead = (step * (2 * shares - old)).reshape(self.shape)
            for axis, flows in (2, self.across[:, :, 1:-1]), (1, self.down[:, 1:-1]):
                np.clip(kept * (flows + np.diff(ahead, axis=axis)), -limit, limit, out=flows)
        return shares

    def maps(self, values):
        return np.moveaxis(values.reshape(self.shape), 0, -1)


def _neighbours(maps):
    sums = np.zeros_like(maps)
    sums[:, 1:] += maps[:, :-1]
    sums[:, :-1] += maps[:, 1:]
    sums[:, :, 1:] += maps[:, :, :-1]
    sums[:, :, :-1] += maps[:, :, 1:]
    return sums.reshape(len(maps), -1)


def elmm(cube, endmembers, tightness, smoothness, scale_smoothness, iterations, explicit, steps=2):
    """The abundances and scales [H, W, R]."""
    fit = _Fit(cube, endmembers, tightness, explicit)
    shares = fit.start(sum_to_one=False)
    scale = np.ones_like(shares)
    totals = scale_smoothness * _neighbours(scale.reshape(fit.shape))
    totals += tightness * fit.gram.diagonal()[:, None]
    for _ in range(iterations):
        gram, products, overlaps = fit.terms(shares, scale)
        shares = fit.abundances(gram, products, shares, steps, 4 * smoothness, 1, smoothness)
        for _ in range(steps):
            near = scale_smoothness * _neighbours(scale.reshape(fit.shape))
            scale = np.maximum((tightness * overlaps + near) / totals, 0)
    return fit.maps(shares), fit.maps(scale)


def plmm(cube, endmembers, tightness, smoothness, volume, iterations, explicit, steps=2):
    """The shared endmembers, and the abundances [H, W, R]."""
    fit, count = _Fit(cube, endmembers, tightness, explicit), len(endmembers)
    shares = fit.start(sum_to_one=True)
    ones, penalty = np.ones_like(shares), 2 * volume * (count * np.eye(count) - 1)
    for _ in range(iterations):
        old, (gram, products, _) = shares, fit.terms(shares, ones)
        shares = fit.abundances(gram, products, shares, steps, smoothness / 2, 0.8, np.inf)
        explained = shares * ((old * shares).sum(0) / (tightness + np.square(old).sum(0)))
        if explicit:
            sums = shares @ fit.spectra - explained @ (fit.spectra - old.T @ fit.endmembers)
        else:
            sums = (shares - explained).astype(cube.dtype) @ fit.spectra
            sums = sums + explained @ old.T @ fit.endmembers
        grams = np.repeat((shares @ shares.T + penalty)[..., None], sums.shape[1], -1)
        fit.use(on_simplex(grams, sums, np.ones(sums.shape, bool), sum_to_one=False))
    return fit.endmembers, fit.maps(shares)
