import re
import shutil
import subprocess
from collections import namedtuple

import pytest

from helpers import unavailable
from hsiforge import _core, runtime

FLOAT64 = "kernelId|least_squares|mesma|simplex_sums|variability_step"
Usage = namedtuple("Usage", "name registers stack")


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


@pytest.fixture(scope="module")
def usage(inspect):
    """The registers and the bytes of stack of the kernels whose names match, on every architecture."""
    found = re.findall(r"Function (\S+):\s+REG:(\d+) STACK:(\d+)", inspect("--dump-resource-usage"))

    def of(pattern):
        own = [Usage(name, int(r), int(s)) for name, r, s in found if re.search(pattern, name)]
        assert own, pattern
        return own

    return of


def test_no_float32_kernel_keeps_values_in_local_memory(usage):
    assert [each for each in usage(f"^(?!.*({FLOAT64}))") if each.stack] == []


# A multiprocessor has 65,536 registers: two blocks of 256 threads at 128 each, or two of 512 at 64.
@pytest.mark.parametrize(
    ("kernel", "most"),
    [
        ("render_kernel", 128),
        ("components_kernel", 128),
        ("automaton_kernel", 64),
        ("(filtered_noise|relief|impulses|correlated_noise|row_means|blur)_kernel", 128),
        ("(facets|shadows)_kernelIf", 128),
    ],
)
def test_two_blocks_fit_on_a_multiprocessor(usage, kernel, most):
    assert [each for each in usage(kernel) if each.registers > most] == []


@pytest.mark.parametrize("materials", [3, 4, 5, 6, 8, 12, 20, 32])
def test_the_stack_of_least_squares_is_sized_by_its_materials(usage, materials):
    """A GPU sets it aside for every thread that it could run. It holds a triangle and some rows."""
    most = 8 * (materials**2 // 2 + 9 * materials)
    own = usage(f"least_squares_kernelI.*(Exactly|UpTo)ILi{materials}E")
    assert [each for each in own if each.stack > most] == []
