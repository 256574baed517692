"""Runs kernel calls under qemu or a sanitizer, through tests/native/replay.cpp."""

import os
import platform
import struct
import subprocess
from pathlib import Path

import torch

from hsiforge import runtime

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
    PROCESSORS["sanitized-races"] = ["setarch", "-R"], BUILD / "thread/replay", "emulated_cuda"
DEVICES = [*runtime.backends(), *PROCESSORS, *([] if runtime.why_no_cuda() else ["gpu"])]


def replayer(command, folder):
    """A stand-in for hsiforge.ops.native.launch."""

    def launch(kernel, *arguments):
        memory, words, placed = bytearray(), [], []
        for argument in arguments:
            if isinstance(argument, torch.Tensor):
                if not argument.is_contiguous():
                    raise ValueError(f"{kernel} needs contiguous tensors")
                array = argument.detach().numpy()
                placed.append((array, len(memory)))
                words.append(f"{len(memory)}+{array.nbytes}")
                memory += array.tobytes()
            elif isinstance(argument, float):
                words.append(struct.unpack("q", struct.pack("d", argument))[0])
            else:
                words.append(argument or 0)
        precision = next(array.dtype for array, _ in placed if array.dtype.kind == "f")
        file = folder / "memory"
        file.write_bytes(memory)
        subprocess.run([*command, f"{kernel}_{precision}", file, *map(str, words)], check=True)
        memory = file.read_bytes()
        for array, start in placed:
            array.reshape(-1).view("u1").data[:] = memory[start : start + array.nbytes]

    return launch
