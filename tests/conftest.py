import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from helpers import unavailable
from hsiforge import runtime
from hsiforge.ops import native
from replay import DEVICES, PROCESSORS, replayer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
        if device in PROCESSORS or (device == "emulated_cuda" and "slow_emulated" in item.keywords):
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("HSIFORGE_DATA"):
        unavailable("set HSIFORGE_DATA to the folder of real scenes and reference values")
    return Path(os.environ["HSIFORGE_DATA"])


@pytest.fixture
def gpu():
    if reason := runtime.why_no_cuda():
        pytest.skip(reason)
    return "cuda"


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch, tmp_path):
    """Runs a test on every backend, and gives the device for its tensors."""
    if request.param == "gpu":
        yield "cuda"
    elif request.param in PROCESSORS:
        command, program, backend = PROCESSORS[request.param]
        if not (shutil.which(command[0]) and program.exists()):
            unavailable(f"needs {command[0]}, and {program} from `make test-slow`")
        monkeypatch.setattr(native, "launch", replayer([*command, program, backend], tmp_path))
        yield "cpu"
    else:
        with runtime.use_backend(request.param):
            yield "cpu"


@pytest.fixture
def threads():
    """Sets torch's thread count for the rest of a test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def jasper(data):
    from hsiforge import read_scene

    folder = data / "scenes/jasper/zhu"
    return read_scene(folder / "jasperRidge2_R198.mat", folder / "end4.mat")
