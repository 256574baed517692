import pytest
import torch

from helpers import check_op
from hsiforge.ops.voronoi import NO_SITE, voronoi, voronoi_sites
from reference import abundance


def random_sites(height, width, square):
    corners = torch.stack(
        torch.meshgrid(
            torch.arange(0, height, square), torch.arange(0, width, square), indexing="ij"
        ),
        -1,
    )
    room = (torch.tensor([height, width]) - corners).clamp(max=square)
    places = corners + (torch.rand(2, *corners.shape) * room).long()
    return torch.cat([places, torch.randint(5, (*places.shape[:-1], 1))], -1)


@pytest.mark.parametrize(
    ("height", "width", "square"), [(61, 83, 7), (40, 45, 19), (5, 9, 1), (1, 1, 64)]
)
def test_equals_a_search_of_all_sites(device, height, width, square):
    sites = random_sites(height, width, square)
    found = voronoi(sites.to(device), height, width, 5, square).cpu()
    for mine, each in zip(found, sites, strict=True):
        assert torch.equal(mine, abundance.voronoi(each.flatten(0, 1), height, width, 5))


def test_each_square_gets_a_site_from_its_scenes_draws(device):
    draws, squares = torch.rand(2, 3 * 20), [2, 4]
    found = voronoi_sites(draws.to(device), 9, 7, 2, torch.tensor(squares, device=device)).cpu()
    for sites, own, square in zip(found.flatten(1, 2), draws.double(), squares, strict=True):
        corners = torch.cartesian_prod(torch.arange(0, 9, square), torch.arange(0, 7, square))
        count, room = len(corners), (torch.tensor([9, 7]) - corners).clamp(max=square)
        own = own[: 3 * count].view(3, count).T
        assert torch.equal(sites[:count, :2], corners + (own[:, :2] * room).long())
        assert torch.equal(sites[:count, 2].argsort(), own[:, 2].argsort())
        assert (sites[:count, 2] < NO_SITE).all() and (sites[count:, 2] == NO_SITE).all()


def test_op():
    check_op(voronoi_sites, torch.rand(2, 27), 9, 9, 4)
    check_op(voronoi, random_sites(9, 9, 4), 9, 9, 5, 4)
