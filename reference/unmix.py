"""VCA, SISAL and L1/2-NMF as their papers state them, in NumPy, on spectra [N, B]."""

import numpy as np


def _leading(matrix, count):
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _moments(spectra):
    mean = np.ones(len(spectra), spectra.dtype) @ spectra / len(spectra)
    return mean, spectra.T @ spectra / len(spectra)


def _extremes(points, seed):
    random, size = np.random.default_rng(seed), points.shape[1]
    found, chosen = np.eye(size)[:, -1:], []
    for _ in range(size):
        direction = random.normal(size=size)
        direction -= found @ (np.linalg.pinv(found) @ direction)
        chosen.append(np.abs(points @ direction).argmax())
        found = points[chosen].T
    return chosen


def vca(spectra, materials, seed=0):
    """For a clean cube, so with one eigendecomposition and no estimate of the noise."""
    mean, products = _moments(spectra)
    axes = _leading(products, materials)[1]
    scores = spectra @ axes
    return scores[_extremes(scores / (scores @ (mean @ axes))[:, None], seed)] @ axes.T


def sisal(spectra, materials, hinge, seed=0, iterations=80):
    count, (mean, products) = len(spectra), _moments(spectra)
    variances, axes = _leading(products - np.outer(mean, mean), materials - 1)
    white = (spectra @ axes - mean @ axes) / np.sqrt(variances)
    y = np.vstack([white.T, np.ones(count)])
    start = y[:, _extremes(y.T, seed)]
    q = np.linalg.inv(start + materials * (start - start.mean(1, keepdims=True)))
    curvature, mu = 1e-6, 1000 / count
    inverse = np.linalg.inv(curvature * np.eye(materials) + mu * y @ y.T)
    z, d = q @ y, np.zeros_like(y)

    def outside(matrix):
        return -hinge * np.minimum(matrix @ y, 0).sum()

    penalty = outside(q)
    for iteration in range(1, iterations + 1):
        old, slope = q, np.linalg.inv(q).T
        for _ in range(50):
            for _ in range(3 if iteration < iterations else 99):
                q = (curvature * old + slope + mu * (z + d) @ y.T) @ inverse
                q += (np.eye(materials)[-1] - q.sum(0)) / materials
                v = q @ y - d
                d = np.clip(-v, 0, hinge / mu)
                z = v + d
            tried = outside(q)
            if tried + ((q - old) * (curvature / 2 * (q - old) - slope)).sum() <= penalty:
                break
        else:
            q = old
            break
        while tried - np.linalg.slogdet(q)[1] > penalty - np.linalg.slogdet(old)[1] + 1e-12:
            q = (q + old) / 2
            tried = outside(q)
        penalty = tried
    return np.linalg.inv(q).T @ np.vstack([axes.T * np.sqrt(variances)[:, None], mean])


def nmf(spectra, endmembers, shares, sparsity, iterations, sum_weight=15.0):
    """From a given start, in the precision of `spectra`."""
    peak = spectra.max()
    spectra = np.maximum(spectra / peak, 0)
    endmembers = np.maximum(endmembers / peak, 1e-3).astype(spectra.dtype)
    shares = np.maximum(shares, 1e-3).astype(spectra.dtype)
    for _ in range(iterations):
        endmembers *= shares.T @ spectra / (shares.T @ shares @ endmembers)
        model = shares @ (endmembers @ endmembers.T + sum_weight**2)
        model += (shares > 1e-4) * (sparsity / 2 / np.sqrt(shares))
        shares *= (spectra @ endmembers.T + sum_weight**2) / model
        np.maximum(shares, 1e-15, out=shares)
    return endmembers * peak, shares / shares.sum(1, keepdims=True)
