import itertools

import numpy as np


def mesma(spectra, library, groups, most, shade=None, max_shade=0.8, min_gain=0.0):
    """By least squares on every model. Gives each pixel's RMSE, and its fraction of each spectrum
    and then of shade; infinity and zeros if no model fits."""
    classes = [np.flatnonzero(np.array(groups) == name) for name in dict.fromkeys(groups)]
    table = np.vstack([library, np.zeros(library.shape[1]) if shade is None else shade])
    sizes = range(1, min(most, len(classes)) + 1)
    errors = np.full((len(sizes), len(spectra)), np.inf)
    fractions = np.zeros((*errors.shape, len(table)))
    for size, with_shade in itertools.product(sizes, range(1 + (shade is not None))):
        for chosen in itertools.combinations(classes, size):
            for model in itertools.product(*chosen):
                rows = [*model, *[len(library)] * with_shade]
                edges, offsets = table[rows[1:]] - table[rows[0]], spectra - table[rows[0]]
                rest = offsets @ np.linalg.pinv(edges)
                shares = np.zeros(fractions.shape[1:])
                shares[:, rows] = np.c_[1 - rest.sum(1), rest]
                error = np.sqrt(np.square(offsets - rest @ edges).mean(1))
                better = (shares.min(1) >= 0) & (shares[:, -1] <= max_shade)
                better &= error < errors[size - 1]
                errors[size - 1, better], fractions[size - 1, better] = (
                    error[better],
                    shares[better],
                )
    with np.errstate(invalid="ignore"):
        errors[1:][~(errors[:-1] - errors[1:] >= min_gain)] = np.inf
    best = errors.argmin(0), np.arange(len(spectra))
    return errors[best], fractions[best]
