"""Sparse regression in NumPy, and exact solvers of the same problems."""

import numpy as np


def differences(usable):
    """The matrix [edges, pixels] of the differences between adjacent usable pixels."""
    numbers = np.arange(usable.size).reshape(usable.shape)
    ends = [(numbers[:, :-1], numbers[:, 1:]), (numbers[:-1], numbers[1:])]
    first, second = (np.concatenate([pair[side].ravel() for pair in ends]) for side in (0, 1))
    kept, unit = usable.ravel()[first] & usable.ravel()[second], np.eye(usable.size)
    return (unit[second[kept]] - unit[first[kept]])[:, usable.ravel()]


def cost(spectra, library, shares, sparsity):
    return np.square(shares @ library - spectra).sum() / 2 + sparsity * shares.sum()


def exact(spectra, library, sparsity):
    """By quadprog on the dual: the residual is the point nearest the pixel whose product with no
    spectrum exceeds the price, and the abundances are its multipliers."""
    import quadprog

    unit, limits = np.eye(library.shape[1]), np.full(len(library), -sparsity, float)
    return np.array([quadprog.solve_qp(unit, y, -library.T, limits)[4] for y in spectra])


def exact_with_total_variation(grams, products, usable, weight, sum_to_one):
    """By cvxopt: the a [N, R] >= 0 with the least sum of a'Ga / 2 - q'a over the usable pixels, plus
    `weight` times its absolute differences."""
    from cvxopt import matrix, solvers
    from scipy.linalg import block_diag

    pixels, count = products.shape
    steps = np.kron(differences(usable), np.eye(count))
    (edges, size), bounds = steps.shape, np.eye(len(steps))
    rows = np.block([[steps, -bounds], [-steps, -bounds], [-np.eye(size), np.zeros((size, edges))]])
    sums = np.c_[np.kron(np.eye(pixels), np.ones(count)), np.zeros((pixels, edges))]
    problem = [
        block_diag(*grams, 0 * bounds),
        np.r_[-products.ravel(), np.full(edges, weight)],
        *(rows, np.zeros(len(rows))),
        *(sums, np.ones(pixels)) * sum_to_one,
    ]
    options = {"show_progress": False, "abstol": 1e-12, "reltol": 1e-12}
    found = solvers.qp(*map(matrix, problem), options=options)["x"]
    return np.array(found)[:size].reshape(pixels, count)


def sunsal(spectra, library, sparsity, enough, iterations=20_000):
    """The paper's ADMM in the precision of `spectra`, until the cost is down to `enough`. It is
    relaxed, in place, and through the library's singular vectors, and its stiffness is near the
    quickest; each of those saves time on the authors' code."""
    axes, sizes, _ = np.linalg.svd(library, full_matrices=False)
    stiffness, kind = 2e-2 * np.square(library).mean() * library.shape[1], spectra.dtype
    gains = sizes**2 / (sizes**2 + stiffness)
    aims = (spectra @ (library.T @ axes / (sizes**2 + stiffness))).astype(kind)
    lowering, raising = (axes * -gains).astype(kind), (1.8 * axes.T).astype(kind, order="C")
    price = kind.type(sparsity / stiffness)
    state, point, shares = np.zeros((3, len(spectra), len(library)), kind)
    for iteration in range(iterations):
        np.maximum(np.subtract(state, price, out=shares), 0, out=shares)
        if iteration % 20 == 0 and cost(spectra, library, shares, sparsity) <= enough:
            break
        np.subtract(shares, state, out=point)
        state += kind.type(1.8) * point
        point += shares
        state += np.matmul(point @ lowering + aims, raising, out=point)
    return shares


def active_set(spectra, library, sparsity):
    """SciPy's compiled Lawson and Hanson, with the price as a further band that is nearly 0."""
    from scipy.optimize import nnls

    faint = 1e-5 * np.abs(library).max()
    columns = np.vstack([library.T, np.full(len(library), faint)])
    return np.array([nnls(columns, np.r_[y, -sparsity / faint], maxiter=10**5)[0] for y in spectra])
