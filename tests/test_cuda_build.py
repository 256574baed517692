import re
import shutil
import subprocess

import pytest

from helpers import unavailable
from hsiforge import _core, runtime

FLOAT64 = "kernelId|least_squares|mesma|simplex_sums|variability_step"


@pytest.fixture(scope="module")
def inspect():
    import nvidia

    program = next(
        filter(
            None,
            (shutil.which("cuobjdump", path=f"{folder}/cu13/bin") for folder in nvidia.__path__),
        )
    )
    if len(runtime.cuda_architectures()) < 2:
        unavailable("needs a build with nvcc for all architectures")
    return lambda option: (
        subprocess.run(
            [program, option, _core.__file__], capture_output=True, text=True, check=True
        ).stdout
    )


def test_every_architecture_is_compiled_in(inspect):
    found = set(map(int, re.findall(r"sm_(\d+)", inspect("--list-elf"))))
    assert found == {75, 80, 86, 89, 90, 100, 120}
    assert "sm_90.ptx" in inspect("--list-ptx")


def test_no_float32_kernel_keeps_values_in_local_memory(inspect):
    usage = re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\d+)", inspect("--dump-resource-usage"))
    single = [(name, int(stack)) for name, stack in usage if not re.search(FLOAT64, name)]
    assert len(single) > 100
    assert [name for name, stack in single if stack] == []
