import numpy as np
import pytest
import torch

from helpers import check_op
from hsiforge.ops.simplex_sums import simplex_sums
from reference.least_squares import least_squares


def problem(materials, dimensions, pixels):
    rng = np.random.default_rng(materials)
    vertices = rng.normal(size=(materials, dimensions)) / np.sqrt(dimensions)
    places = rng.dirichlet([0.3] * materials, pixels) @ vertices
    places += 0.1 * rng.normal(size=places.shape)
    axes = np.column_stack([np.zeros(materials), vertices])
    simplex = np.concatenate([axes.ravel(), (vertices @ vertices.T + 1).ravel()])
    return vertices, np.vstack([rng.random(pixels), places.T]), simplex


@pytest.mark.parametrize(
    ("materials", "dimensions", "pixels"), [(2, 1, 5), (3, 2, 530), (6, 5, 41), (9, 19, 35)]
)
def test_sums_are_those_of_exact_abundances_from_any_guess(device, materials, dimensions, pixels):
    vertices, points, simplex = problem(materials, dimensions, pixels)
    # A constant coordinate changes no abundance, and gives the solver a band for each material.
    lifted = (np.column_stack([each, np.ones(len(each))]) for each in (points[1:].T, vertices))
    shares = least_squares(*lifted, True)
    wanted = (shares.T * points[0]) @ np.hstack([points[1:].T, shares])
    held = torch.randint(0, 2**materials, [pixels]).double().to(device)
    found = simplex_sums(
        *(torch.tensor(each, device=device) for each in (points, simplex)), held, materials
    )
    np.testing.assert_allclose(found.sum(0).cpu(), wanted, atol=1e-7)
    np.testing.assert_array_equal(held.cpu(), (shares > 1e-9) @ 2 ** np.arange(materials))


def test_op():
    _, points, simplex = problem(3, 2, 7)
    check_op(simplex_sums, torch.tensor(points), torch.tensor(simplex), torch.ones(7).double(), 3)
