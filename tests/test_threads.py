"""The threads that kernels run on. Which they are is settled once, so each test has a process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc"),
]

START = """
import os, time, torch, hsiforge as hf

def threads():
    return set(os.listdir("/proc/self/task"))

def mixes_rightly():
    return torch.equal(hf.mix(shares, spectra), wanted)

torch.set_num_threads(1)
shares, spectra = torch.rand(256, 256, 4).softmax(-1), torch.rand(4, 64)
wanted = hf.mix(shares, spectra)
torch.set_num_threads(3)
"""


def run(code, first="", **variables):
    environment = {k: v for k, v in os.environ.items() if k != "HSIFORGE_OWN_THREADS"} | variables
    subprocess.run(
        [sys.executable, "-c", first + START + code], env=environment, check=True, timeout=300
    )


# scikit-learn brings an OpenMP runtime of its own.
@pytest.mark.parametrize("first", ["torch", "hsiforge._core", "sklearn.ensemble"])
def test_kernels_share_torchs_threads_whatever_is_imported_first(first):
    code = """
torch.ones(1 << 22).exp_()
before = threads()
assert mixes_rightly() and threads() == before
"""
    run(code, f"import {first}")


def test_the_own_pool_follows_torchs_count_and_serves_several_callers():
    code = """
from concurrent.futures import ThreadPoolExecutor

torch.ones(1 << 22).exp_()
before = threads()
assert mixes_rightly() and len(threads() - before) == 2
for count in 2, 7, 1, 3:
    torch.set_num_threads(count)
    assert mixes_rightly()

before = threads()
with ThreadPoolExecutor(4) as callers:
    assert all(callers.map(lambda _: mixes_rightly(), range(40)))
for _ in range(1000):  # each caller's helpers end with it
    if threads() <= before:
        break
    time.sleep(0.01)
assert threads() <= before
"""
    run(code, HSIFORGE_OWN_THREADS="1")


def test_the_own_pool_starts_anew_after_a_fork():
    code = """
import numpy as np
from torch.utils.data import DataLoader

assert mixes_rightly()
if not (child := os.fork()):  # torch's own threads would hang here, so NumPy compares
    right = np.array_equal(hf.mix(shares, spectra).numpy(), wanted.numpy())
    os._exit(not (right and len(threads()) == 3))
assert os.waitpid(child, 0)[1] == 0 and mixes_rightly()

scenes = hf.SceneDataset(hf.Recipe.load("samson", size=32), 8, fields=["cube"])
alone, forked = (
    torch.cat([batch["cube"] for batch in DataLoader(scenes, 2, **options)])
    for options in ({}, {"num_workers": 2, "multiprocessing_context": "fork"})
)
assert torch.equal(alone, forked)
"""
    run(code, HSIFORGE_OWN_THREADS="1")


def test_the_own_pool_has_no_race(tmp_path):
    sources = ROOT / "tests/native/team.cpp", ROOT / "csrc/team.cpp"
    flags = "-std=c++20", "-O1", "-fsanitize=thread", f"-I{ROOT / 'csrc'}"
    subprocess.run(["g++", *flags, *sources, "-ldl", "-o", tmp_path / "team"], check=True)
    # ThreadSanitizer cannot lay out its memory under full address randomisation.
    subprocess.run(["setarch", "-R", tmp_path / "team"], check=True, timeout=300)
