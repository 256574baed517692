import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import FLOATS, check_op, simplex
from hsiforge.ops.automaton import automaton
from reference import abundance

SEED = 2**40 + 5


def compare(maps, first, steps, *rule, weight=0.5):
    scenes = [7, 2**45 + 1, 0][: len(maps)]
    numbers = torch.tensor(scenes, dtype=torch.int64, device=maps.device)
    found = automaton(maps, numbers, SEED, first, steps, *rule, 0, weight)
    assert found.shape == maps.shape
    for mine, start, scene in zip(found.cpu(), maps.cpu(), scenes, strict=True):
        assert torch.equal(
            mine,
            abundance.automaton(start, SEED, scene, range(first, first + steps), *rule, weight),
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "first", "steps", "window"),
    [
        ((1, 83, 51, 4), 0, 9, 3),
        ((3, 9, 13, 3), 3, 6, 5),
        ((1, 37, 20, 9), 1, 2, 31),
        ((1, 50, 3, 2), 2, 5, 7),
        ((1, 47, 48, 3), 3, 18, 3),
        ((1, 2, 1100, 1), 0, 2, 11),
        ((1, 1, 1, 32), 0, 1, 3),
        ((0, 4, 4, 2), 0, 3, 3),
        ((1, 4, 0, 2), 0, 3, 3),
        ((1, 4, 4, 2), 0, 0, 3),
    ],
)
def test_equals_the_definition_to_the_bit(device, dtype, shape, first, steps, window):
    compare(simplex(*shape, dtype=dtype).to(device), first, steps, 0.2, 0.5, window)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("materials", [3, 9])
def test_a_weighted_mixture_is_rounded_alike_everywhere(device, dtype, materials):
    compare(simplex(1, 9, 37, materials, dtype=dtype).to(device), 0, 5, 0.6, 0.2, 3, weight=0.13)


# In one of a GPU's tiles and in several. The first scene stops at once, and the last is cut short.
@pytest.mark.parametrize(
    ("shape", "most"),
    [
        ((9, 11, 2), 7),
        pytest.param((9, 11, 5), 70, marks=pytest.mark.slow),
        pytest.param((46, 45, 2), 17, marks=pytest.mark.slow),
    ],
)
def test_stops_at_the_first_step_that_is_not_too_pure(device, shape, most):
    start, first = simplex(*shape) ** 4, 3
    states = [start := start / start.sum(-1, keepdim=True)]
    for step in range(first, first + most):
        states.append(abundance.automaton(states[-1], SEED, 7, [step], 0.7, 0.2))
    peaks = [float(state.max()) for state in states]
    purities = [peaks[0], peaks[most - 1], peaks[most - 3] - 1e-12, peaks[most] / 2]
    courses = [[first + most, 0.7, 0.2, 3, 0.5, purity] for purity in purities]
    found = automaton(
        start.expand(4, *shape).to(device),
        torch.full((4,), 7, device=device),
        *(SEED, first, most, 0.0, 0.0, 3, 0, 0.5, 1.0),
        torch.tensor(courses, dtype=torch.float64, device=device),
    )
    for mine, purity in zip(found.cpu(), purities, strict=True):
        stop = next((at for at, peak in enumerate(peaks) if peak <= purity), most)
        assert torch.equal(mine, states[stop])


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40), st.integers(1, 13)),
    st.integers(0, 9),
    st.integers(0, 9),
    st.floats(0, 1),
    st.floats(0, 1),
    st.integers(1, 15),
)
def test_any_setting(shape, first, steps, p_mix, rest, radius):
    compare(simplex(*shape), first, steps, p_mix, (1 - p_mix) * rest, 2 * radius + 1)


@pytest.mark.parametrize("count", [1, 2, 3, 7])
@pytest.mark.parametrize("window", [3, 7])
def test_same_at_any_thread_count(threads, count, window):
    threads(count)
    compare(simplex(2, 171, 97, 5), 0, 10, 0.3, 0.3, window)


@pytest.mark.parametrize("shape", [(1, 330, 203, 3), (1, 300, 32, 7), (1, 9000, 1, 2)])
def test_many_rounds_of_many_strips(threads, shape):
    threads(3)
    compare(simplex(*shape), 2, 71 if shape[2] < 100 else 19, 0.2, 0.5, 3)


def test_op_has_no_gradient():
    arguments = torch.tensor([0]), 1, 0, 5, 0.2, 0.5, 3
    check_op(automaton, simplex(1, 6, 7, 3), *arguments)
    with pytest.raises(NotImplementedError, match="no gradient"):
        automaton(simplex(1, 6, 7, 3).requires_grad_(), *arguments).sum().backward()


def test_a_strip_takes_the_draws_of_its_place(device):
    maps, rest = (
        simplex(1, 20, 9, 3).to(device),
        (torch.tensor([3], device=device), SEED, 0, 3, 0.2, 0.5, 3),
    )
    assert torch.equal(automaton(maps[:, 5:], *rest, 5)[:, 3:], automaton(maps, *rest)[:, 8:])
