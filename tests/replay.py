"""Runs kernel calls under qemu or a sanitizer, through tests/native/replay.cpp."""

import os
import platform
import subprocess
from pathlib import Path

import torch

from hsiforge import _core, runtime
from hsiforge.ops import native

BUILD = Path(__file__).parents[1] / "build"
PROCESSORS = {
    "qemu-neon": (["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"], BUILD / "arm/replay", "neon"),
    "qemu-no-avx": (["qemu-x86_64", "-cpu", "qemu64"], BUILD / "dev/replay", "baseline"),
}
if platform.machine() != "x86_64":
    PROCESSORS = {}
if os.environ.get("HSIFORGE_SANITIZE"):
    for backend in runtime.backends():
        PROCESSORS[f"sanitized-{backend}"] = ["env"], BUILD / "address,undefined/replay", backend
    # ThreadSanitizer cannot lay out its memory under full address randomisation.
    for backend in runtime.backends()[0], "emulated_cuda":
        PROCESSORS[f"sanitized-races-{backend}"] = (
            ["setarch", "-R"],
            BUILD / "thread/replay",
            backend,
        )
DEVICES = [*runtime.backends(), *PROCESSORS, *([] if runtime.why_no_cuda() else ["gpu"])]


def replayer(command, folder):
    """A stand-in for hsiforge.ops.native.launch."""

    def launch(kernel, **arguments):
        name, _, values = native.described(kernel, arguments)
        given = (
            each for one in arguments.values() for each in (one if type(one) is list else [one])
        )
        arrays = {t.data_ptr(): t.detach().numpy() for t in given if isinstance(t, torch.Tensor)}
        memory, words, placed = bytearray(), [], []
        for word in _core.pack(name, values):
            if word and (array := arrays.get(word)) is not None:
                placed.append((array, len(memory)))
                words.append(f"{len(memory)}+{array.nbytes}")
                memory += array.tobytes()
            else:
                words.append(word - (word >> 63 << 64))
        file = folder / "memory"
        file.write_bytes(memory)
        subprocess.run([*command, name, file, *map(str, words)], check=True)
        memory = file.read_bytes()
        for array, start in placed:
            array.reshape(-1).view("u1").data[:] = memory[start : start + array.nbytes]

    return launch
