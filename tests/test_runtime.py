import os
import subprocess
import sys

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
