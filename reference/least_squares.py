import numpy as np


def least_squares(spectra, endmembers, sum_to_one):
    """By quadprog, an exact solver, given the triangular factor and not its square."""
    import quadprog

    count = len(endmembers)
    basis, triangle = np.linalg.qr(endmembers.T)
    bounds = np.hstack([np.ones((count, int(sum_to_one))), np.eye(count)])
    limits = np.r_[np.ones(int(sum_to_one)), np.zeros(count)]
    return np.array(
        [
            quadprog.solve_qp(
                np.triu(np.linalg.inv(triangle)),
                triangle.T @ (spectrum @ basis),
                bounds,
                limits,
                int(sum_to_one),
                True,
            )[0]
            for spectrum in spectra
        ]
    )
