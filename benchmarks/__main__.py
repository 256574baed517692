import argparse
import importlib
import json
import platform
from pathlib import Path

import torch

from benchmarks.harness import Workload, measure
from hsiforge import runtime

GROUPS = ("machine", "render", "automaton", "linear", "hapke", "unmix", "training", "scenes")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--bands", type=int, default=198)
    parser.add_argument("--materials", type=int, default=4)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--json", type=Path)
    given = parser.parse_args()
    work = Workload(given.size, given.bands, given.materials, given.device)
    on_gpu = given.device == "cuda"
    hardware = (
        torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} {runtime.backend()}"
    )
    print(f"{work}, {hardware}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    results = {"workload": vars(work), "hardware": hardware, "milliseconds": {}}
    for group in given.groups or GROUPS:
        for case in importlib.import_module(f"benchmarks.{group}").cases(work):
            times = results["milliseconds"][case.name] = measure(case, given.device, given.rounds)
            ours = times["hsiforge"]
            peers = (
                f"{name} {each:.3g} ({each / ours:.1f}x)"
                for name, each in times.items()
                if name != "hsiforge"
            )
            print(f"{case.name:34}{ours:9.3g} ms   {'; '.join(peers)}", flush=True)
            if given.json:  # after each case, so that a run that is cut short leaves what it has
                given.json.write_text(json.dumps(results, indent=1))


main()
