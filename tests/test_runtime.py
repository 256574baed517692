import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

import hsiforge as hf
from hsiforge import runtime


def python(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )


def test_ops_register_without_the_optional_libraries_and_the_backend_can_be_chosen():
    done = python(
        "import sys, hsiforge, torch; torch.ops.hsiforge.render, torch.ops.hsiforge.hapke;"
        "heavy = {'zarr', 'pydantic', 'rasterio', 'matplotlib', 'torch._dynamo'};"
        "print(hsiforge.runtime.backend(), heavy & set(sys.modules))",
        HSIFORGE_BACKEND="emulated_avx512",
    )
    assert done.stdout == "emulated_avx512 set()\n", done.stderr


def test_help_does_not_import_torch():
    done = python(
        "import sys, hsiforge_cli; hsiforge_cli.app(['--help'], standalone_mode=False);"
        "print('torch' in sys.modules)"
    )
    assert "generate" in done.stdout and done.stdout.endswith("False\n")


def test_unknown_backends_and_devices_are_refused():
    with pytest.raises(ValueError, match="this machine runs"), runtime.use_backend("mmx"):
        pass
    with pytest.raises(ValueError, match="device must be cpu, cuda or cuda:N"):
        hf.abundance.voronoi(8, 2, device="gpu")


@pytest.mark.skipif(not runtime.why_no_cuda(), reason="CUDA works here")
def test_asking_for_cuda_says_why_not():
    with pytest.raises(ValueError, match=r"cannot be used: .*(nvcc|CUDA|GPU)"):
        hf.abundance.voronoi(8, 2, device="cuda")


def test_a_scene_on_the_gpu_agrees_with_the_cpu(gpu):
    generator, start = hf.gan.load("jasper"), hf.abundance.voronoi(96, 4, device=gpu)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        scene = generator.render(hf.abundance.automaton(start), snr=30)
    stream.synchronize()
    wanted = generator.render(hf.abundance.automaton(start.cpu()), snr=30)
    assert scene.cube.is_cuda and torch.equal(scene.abundances.cpu(), wanted.abundances)
    torch.testing.assert_close(scene.cube.cpu(), wanted.cube, rtol=0, atol=1e-4)


@pytest.fixture
def mock_gpu(monkeypatch):
    """A V100 whose launches fail with the errors in the list that this gives, and then work."""
    errors, empty = [], torch.empty

    def run(backend, *given):
        if errors and (error := errors.pop(0)):
            raise RuntimeError(error)
        # The same arguments must suit the real kernel.
        real_run("emulated_cuda", *given)

    real_run, stream = runtime._core.run, SimpleNamespace(cuda_stream=0, synchronize=bool)
    for name, value in {
        "init": bool,
        "device": nullcontext,
        "current_device": int,
        "device_count": lambda: 1,
        "current_stream": lambda: stream,
        "is_current_stream_capturing": bool,
        "get_device_name": lambda _: "Tesla V100",
        "get_device_capability": lambda _: (7, 0),
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "empty", lambda *size, device=None, **more: empty(*size, **more))
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(runtime, "cuda_architectures", lambda: ["sm_75", "sm_90"])
    monkeypatch.setattr(runtime, "_probed", {})
    monkeypatch.setattr(runtime._core, "run", run)
    return errors


VERSIONS = ": some words; built with CUDA 13.0, driver for CUDA 12.2"


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("cudaErrorInsufficientDriver" + VERSIONS, r"too old .*CUDA 13.0, driver for CUDA 12.2"),
        ("cudaErrorUnsupportedPtxVersion" + VERSIONS, "cannot compile .* CUDAARCHS=70"),
        ("cudaErrorNoKernelImageForDevice" + VERSIONS, "V100 is sm_70.* sm_75 sm_90.* nvcc 12"),
        ("CUDA error: no kernel image is available", "torch .* has no code for the Tesla V100"),
    ],
)
def test_a_launch_that_can_never_work_is_tried_once_and_explained(mock_gpu, error, cause):
    mock_gpu.append(error)
    for device in "cuda", "cuda:0":
        with pytest.raises(ValueError, match=cause):
            runtime.usable_device(device)


def test_a_full_device_is_tried_again_and_a_working_one_is_not(mock_gpu):
    mock_gpu += ["CUDA error: out of memory\nand advice", None, "never reached"]
    assert runtime.why_no_cuda() == "CUDA error: out of memory"
    assert runtime.why_no_cuda() is runtime.why_no_cuda(0) is None and len(mock_gpu) == 1
    assert runtime.why_no_cuda(1) == "it does not exist: 1 found"
