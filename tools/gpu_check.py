"""Builds against the installed torch with no network, then tests, sanitises and times on the GPU.

python tools/gpu_check.py [RESULTS.json]    exits non-zero if any step failed
python tools/gpu_check.py --steps tests     builds, then takes only these
python tools/gpu_check.py --wheels 3.12     fetches what that machine may lack, for its Python
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[1]
WORK, WHEELS = ROOT / "build/gpu-check", ROOT / "build/gpu-wheels"
SITE, REPORT, TIMINGS = WORK / "site", WORK / "tests.xml", WORK / "benchmarks.json"
BUDGET = 560  # seconds for everything; the benchmarks get what is left
CARRIED = {"pydantic": "pydantic", "zarr": "zarr", "google_crc32c": "google-crc32c"}  # by module

PIP = [sys.executable, "-m", "pip"]
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "-k",
    "gpu and not pretend",
    "--tb=short",
    *(["-n", "8", "--dist", "worksteal"] if importlib.util.find_spec("xdist") else []),
]
# Each must have tests that run.
TESTS = [
    "tests/ops",
    "tests/test_graphs.py",
    "tests/test_runtime.py",
    "tests/test_on_a_gpu.py",
    "tests/gan/test_training.py",
    "tests/recipe/test_executor.py",
    "tests/unmix/test_methods.py",
    "tests/unmix/test_variability.py",
]
KERNELS = sorted((ROOT / "csrc/cuda").glob("*.cu"))
GROUPS = (
    "graphs",
    "render",
    "automaton",
    "hapke",
    "linear",
    "least_squares",
    "scenes",
    "sensor",
    "unmix",
    "variability",
    "training",
)


def tests_of(kernel):
    """Its own file, or else those that name it."""
    files = sorted(
        {*(ROOT / "tests/ops").glob("test_*.py")} - {ROOT / "tests/ops/test_bad_input.py"}
    )
    own = [each for each in files if each.stem == f"test_{kernel.stem}"]
    found = own or [each for each in files if kernel.stem in each.read_text()]
    return [str(each.relative_to(ROOT)) for each in found]


def sharing():
    """The tests of the kernels that use shared memory; the others have nothing to race on."""
    kernels = (each for each in KERNELS if re.search("__shared__|_shared<", each.read_text()))
    paths = {path for kernel in kernels for path in tests_of(kernel)}
    return sorted({*paths, "tests/ops/test_settings_per_scene.py"})


def steps(wheels):
    """Each with its limit in seconds."""
    install = [*PIP, "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", SITE]
    install.append("--ignore-requires-python")  # the machine's torch decides the Python
    options = "-Ccmake.define.HSIFORGE_CUDA=ON", f"-Cbuild-dir={WORK / 'cmake'}"
    timing = "--device", "cuda", "--rounds", "5"
    return {
        "build": ([*install, *options, ROOT, *wheels], 130),
        "tests": ([*PYTEST, f"--junitxml={REPORT}", *TESTS], 150),
        "memcheck": (sanitised("memcheck", ["tests/ops"]), 90),
        "racecheck": (sanitised("racecheck", sharing()), 70),
        "bench": ([sys.executable, "-m", "hsiforge", "bench", *timing], 30),
        "benchmarks": (
            [sys.executable, "-m", "benchmarks", *timing, "--size=512", "--json", TIMINGS, *GROUPS],
            BUDGET,
        ),
    }


def sanitised(tool, tests):
    ours = "--kernel-name", "kns=hsiforge"
    return ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *ours, *PYTEST, *tests]


def fetch_wheels(python_version):
    platforms = [f"--platform=manylinux{tag}_x86_64" for tag in ("2014", "_2_17", "_2_27", "_2_28")]
    options = (
        "--only-binary=:all:",
        f"--python-version={python_version}",
        "--retries=0",
        "--timeout=10",
    )
    command = [
        *PIP,
        "download",
        "--quiet",
        *options,
        *platforms,
        "--dest",
        WHEELS,
        *CARRIED.values(),
    ]
    fetched = subprocess.run(command).returncode == 0
    for wheel in WHEELS.glob("numpy-*.whl"):  # that machine's torch has its own
        wheel.unlink()
    return fetched


def needed_wheels():
    """Fetches them where there is a network, and else insists on them."""
    if all(map(importlib.util.find_spec, CARRIED)):
        return []
    version = "{}.{}".format(*sys.version_info)

    def lacking():
        return [name for name in CARRIED if not list(WHEELS.glob(f"{name}-*.whl"))]

    if lacking() and not fetch_wheels(version):
        sys.exit(
            f"recipes and archives cannot be tested without {', '.join(lacking())}. On a machine with a "
            f"network, run `make gpu-wheels GPU_PYTHON={version}`, and bring {WHEELS.relative_to(ROOT)}"
        )
    return sorted(WHEELS.glob("*.whl"))


def untested(report):
    """What a passing run skipped or never came to."""
    cases = list(ElementTree.parse(report).iter("testcase"))
    ran = [case.get("classname").replace(".", "/") for case in cases]
    skipped = [case.get("name") for case in cases if case.find("skipped") is not None]
    return skipped + [
        path for path in TESTS if not any(each.startswith(path.removesuffix(".py")) for each in ran)
    ]


def run(command, limit, environment):
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        return {"passed": False, "cut_short": False, "seconds": 0, "output": str(error)}
    try:
        output, cut_short = process.communicate(timeout=limit)[0], False
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output, cut_short = process.communicate()[0] + f"\nstopped after {limit:.0f} s", True
    return {
        "passed": process.returncode == 0,
        "cut_short": cut_short,
        "seconds": round(time.monotonic() - started),
        "output": output,
    }


def main(path, chosen=None):
    deadline, wheels = time.monotonic() + BUDGET, needed_wheels()
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU")
    shutil.rmtree(SITE, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    TIMINGS.unlink(missing_ok=True)
    environment = os.environ | {
        "CUDAARCHS": "{}{}".format(*torch.cuda.get_device_capability()),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
    }
    results = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "steps": {}}
    for name, (command, limit) in steps(wheels).items():
        if chosen and name not in ("build", *chosen):
            continue
        # torch's allocator would hide an overrun inside one of its large blocks.
        uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if name == "memcheck" else {}
        # Several processes of tests share the cores.
        threads = {"OMP_NUM_THREADS": "2"} if "pytest" in command else {}
        limit = max(1, min(limit, deadline - time.monotonic()))
        step = results["steps"][name] = run(command, limit, environment | uncached | threads)
        if name == "tests" and step["passed"] and (missing := untested(REPORT)):
            step |= {"passed": False, "output": f"not tested: {', '.join(missing)}"}
        if name == "benchmarks" and TIMINGS.exists():  # as far as they came
            results["benchmarks"] = json.loads(TIMINGS.read_text())
            step["passed"] |= step["cut_short"]
        print(
            f"{name}: {'passed' if step['passed'] else 'FAILED'} in {step['seconds']} s", flush=True
        )
        if not step["passed"] or name.startswith("bench"):
            print(step["output"][-6000:], flush=True)
        path.write_text(json.dumps(results, indent=1))
        if name == "build" and not step["passed"]:
            break
    print(f"wrote {path}")
    sys.exit(not all(step["passed"] for step in results["steps"].values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=WORK / "results.json")
    parser.add_argument("--wheels", metavar="PYTHON_VERSION")
    parser.add_argument("--steps", nargs="*", choices=steps([]))
    given = parser.parse_args()
    sys.exit(not fetch_wheels(given.wheels)) if given.wheels else main(given.results, given.steps)
