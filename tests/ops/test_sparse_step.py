import numpy as np
import torch
from torch.nn.functional import pad

from helpers import alike_mixtures, assert_close, check_op
from hsiforge import unmix
from hsiforge.ops.sparse_step import sparse_step_
from reference import sparse


def test_equals_its_definition(device):
    usable = pad(torch.rand(5, 22) < 0.8, (0, 1, 1, 1))
    linked = torch.stack([usable & usable.roll(-1, 1), usable & usable.roll(-1, 0)])
    maps, flows = torch.randn(4, 3, 7, 23), 0.1 * torch.randn(3, 2, 7, 23) * linked
    fitted, estimate, prices, _ = maps.double()
    ahead = 2 * fitted - estimate
    steps = torch.stack([ahead.roll(-1, 2) - ahead, ahead.roll(-1, 1) - ahead], 1)
    new_flows = flows + 1.8 * ((flows + 0.06 * steps).clamp(-0.2, 0.2) * linked - flows)
    right, down = new_flows.unbind(1)
    pull, raised = right - right.roll(1, 2) + down - down.roll(1, 1), prices + 0.5 * ahead
    prices, estimate = prices.lerp(raised.clamp(max=0.3), 1.8), estimate.lerp(fitted, 1.8)
    wanted = [estimate - prices + pull, estimate, prices, (raised - 0.3).clamp(min=0) / 0.5]

    maps, flows = maps.to(device), flows.to(device)
    sparse_step_(maps, 0.5, 0.3, flows, usable.float().to(device), 0.06, 1.0, 0.2, 1.8)
    assert_close(maps[..., 1:-1, :], torch.stack(wanted)[..., 1:-1, :])
    assert_close(flows, new_flows)


def test_sunsal_tv_reaches_the_optimum_of_cvxopt_around_a_hole():
    spectra, library = alike_mixtures(5, 30, 20)
    mask = np.arange(20).reshape(4, 5) != 7
    kept = spectra[mask.ravel()]
    grams, products = [library @ library.T] * 19, kept @ library.T - 0.002
    wanted = sparse.exact_with_total_variation(grams, products, mask, 0.01, False)
    given, weights = (
        (spectra.reshape(4, 5, 30), library, mask),
        {"sparsity": 0.002, "smoothness": 0.01},
    )
    found = unmix.sunsal_tv(*given, **weights, iterations=5000, tolerance=1e-7)
    np.testing.assert_allclose(found[mask], wanted, atol=1e-3)
    assert np.isnan(found[~mask]).all()
    assert np.abs(unmix.sunsal(kept, library, sparsity=0.002) - wanted).max() > 0.1

    def cost(shares):
        steps = sparse.differences(mask) @ shares
        return sparse.cost(kept, library, shares, 0.002) + 0.01 * np.abs(steps).sum()

    assert cost(unmix.sunsal_tv(*given, **weights)[mask]) < 1.005 * cost(wanted)
    faint = unmix.sunsal_tv(*given, smoothness=1e-20)
    np.testing.assert_allclose(faint, unmix.sunsal(*given), atol=1e-3)


def test_op():
    maps, flows = torch.rand(4, 2, 4, 5), torch.zeros(2, 2, 4, 5)
    check_op(sparse_step_, maps, 0.5, 0.3, flows, torch.ones(4, 5), 0.06, 1.0, 0.2, 1.8)
