"""Builds against the installed torch with no network, then tests, sanitises and times on the GPU.

Leaves build/gpu-check/results.json, or the path given, and exits non-zero if any step failed.
"""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/gpu-check"
SITE = WORK / "site"
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "gpu"]
TESTS = ["tests/ops", "tests/test_graphs.py", "tests/test_runtime.py", "tests/gan/test_training.py"]
if importlib.util.find_spec("pydantic"):
    TESTS.append("tests/recipe/test_stages.py")
# Kernels of our own that use shared memory; the others have nothing to race on.
SHARING = [
    f"tests/ops/test_{op}.py"
    for op in ("render", "automaton", "total_variation", "scale", "moments", "nmf")
]


def sanitised(tool, tests):
    ours = "--kernel-name", "kns=hsiforge"
    return ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *ours, *PYTEST, *tests]


def benchmarks(name, *groups):
    output = "--json", WORK / f"{name}.json"
    return [
        sys.executable,
        "-m",
        "benchmarks",
        "--device",
        "cuda",
        "--rounds",
        "5",
        *output,
        *groups,
    ]


INSTALL = [
    sys.executable,
    "-m",
    "pip",
    "install",
    "--no-index",
    "--no-deps",
    "--no-build-isolation",
]
INSTALL += [
    "--target",
    SITE,
    "-Ccmake.define.HSIFORGE_CUDA=ON",
    f"-Cbuild-dir={WORK / 'cmake'}",
    ROOT,
]
# Each with its limit in seconds; together they stay under eight minutes.
STEPS = {
    "build": (INSTALL, 110),
    "tests": ([*PYTEST, *TESTS], 70),
    "memcheck": (sanitised("memcheck", ["tests/ops"]), 70),
    "racecheck": (sanitised("racecheck", SHARING), 60),
    "bench": ([sys.executable, "-m", "hsiforge", "bench", "--device", "cuda"], 20),
    "benchmarks": (
        benchmarks(
            "benchmarks", "render", "automaton", "hapke", "linear", "least_squares", "training"
        ),
        140,
    ),
}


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
        return {"passed": False, "seconds": 0, "output": str(error)}
    try:
        output = process.communicate(timeout=limit)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output = process.communicate()[0] + f"\nstopped after {limit} s"
    return {
        "passed": process.returncode == 0,
        "seconds": round(time.monotonic() - started),
        "output": output[-6000:],
    }


def main(path):
    import torch

    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU")
    shutil.rmtree(SITE, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "benchmarks.json").unlink(missing_ok=True)
    environment = os.environ | {
        "CUDAARCHS": "{}{}".format(*torch.cuda.get_device_capability()),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), os.environ.get("PYTHONPATH")])),
        "PYTHONUNBUFFERED": "1",
    }
    results = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "steps": {}}
    for name, (command, limit) in STEPS.items():
        # torch's allocator would hide an overrun inside one of its large blocks.
        uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if name == "memcheck" else {}
        step = results["steps"][name] = run(command, limit, environment | uncached)
        print(
            f"{name}: {'passed' if step['passed'] else 'FAILED'} in {step['seconds']} s", flush=True
        )
        if not step["passed"] or name.startswith("bench"):
            print(step["output"], flush=True)
        if name == "build" and not step["passed"]:
            break
    if (WORK / "benchmarks.json").exists():
        results["benchmarks"] = json.loads((WORK / "benchmarks.json").read_text())
    path.write_text(json.dumps(results, indent=1))
    print(f"wrote {path}")
    sys.exit(not all(step["passed"] for step in results["steps"].values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else WORK / "results.json")
