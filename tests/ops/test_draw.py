import pytest
import torch
from scipy import stats

from helpers import assert_close, check_op
from hsiforge import runtime
from hsiforge.ops import draw
from reference import random

LAUNCH = draw.native.launch  # before any fixture replaces it


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ("0 0 0 0", "0 0", "5f6fb709 0d893f64 4f121f81 4f730a48"),
        (
            "243f6a88 85a308d3 13198a2e 03707344",
            "a4093822 299f31d0",
            "4dfccaba 190a87f0 c47362ba b6b5242a",
        ),
    ],
)
def test_the_definition_gives_random123s_known_answers(counter, key, answer):
    counter, key, answer = (
        [int(word, 16) for word in text.split()] for text in (counter, key, answer)
    )
    assert random.philox(counter, key).tolist() == answer


@pytest.mark.parametrize("size", [0, 1, 63, 1001])
def test_equals_the_definition(device, size):
    scenes, seed = [3, 2**47], 2**50 + 9
    for mine, theirs in (draw.uniform, random.uniform), (draw.normal, random.normal):
        wanted = torch.stack([random.draw(seed, scene, 77, size, theirs) for scene in scenes])
        assert_close(mine(torch.tensor(scenes, device=device), seed, 77, size), wanted, 1e-6)


@pytest.mark.parametrize("alpha", [0.001, 0.3, 1.0, 40.0])
def test_gamma_variates_have_their_distribution(alpha):
    logs = draw.log_gamma(torch.arange(2), 0, 77, alpha, 100_000).flatten().double()
    assert stats.kstest(logs, stats.loggamma(alpha).cdf).pvalue > 1e-3


def test_gamma_variates_are_the_same_on_every_backend(device):
    found = draw.log_gamma(torch.arange(2, device=device), 0, 77, 0.7, 500)
    assert stats.kstest(found.flatten().cpu().double(), stats.loggamma(0.7).cdf).pvalue > 1e-3
    with runtime.use_backend(runtime.backends()[0]), pytest.MonkeyPatch.context() as patch:
        patch.setattr(draw.native, "launch", LAUNCH)
        assert_close(found, draw.log_gamma(torch.arange(2), 0, 77, 0.7, 500))


@pytest.mark.parametrize("first", [5, 64, 131])
def test_a_later_start_gives_the_same_values(device, first):
    keys = torch.arange(2, device=device), 3, 77
    whole = draw.normal(*keys, 300)
    assert torch.equal(draw.normal(*keys, 9, 10, first=first).flatten(1), whole[:, first:][:, :90])


def test_op():
    check_op(torch.ops.hsiforge.draw.default, torch.arange(3), 1, 20, 70, 1, 1.0, 0)
