import argparse
import dataclasses
import importlib
import json
from pathlib import Path

import torch

from benchmarks.harness import measure
from hsiforge import runtime
from hsiforge.roofline import Workload
from hsiforge.roofline.limits import hardware

KERNELS = "render", "automaton", "linear", "hapke", "least_squares", "sensor"
GROUPS = (
    *KERNELS,
    "unmix",
    "variability",
    "training",
    "scenes",
    "graphs",
    "ranges",
    "archives",
    "reading",
    "refmod",
)
GRID = (
    {"size": 32},
    {"size": 2048, "bands": 16, "materials": 2},
    {"size": 128, "bands": 489, "materials": 32},
    {"size": 173, "bands": 37, "materials": 13},
    {"dtype": "float64"},
    {"threads": 1},
    {"backend": "avx2"},  # where a wider one is the default
)


def run(work, groups, rounds):
    print(f"\n{work}; {hardware(work.device)}; torch {torch.__version__}")
    torch.compiler.reset()
    for group in groups:
        for case in importlib.import_module(f"benchmarks.{group}").cases(work):
            times = measure(case, work.device, rounds)
            ours, *_ = times.values()
            peers = (
                f"{name} {each:.3g} ({each / ours:.1f}x)" for name, each in list(times.items())[1:]
            )
            print(f"{case.name:44}{ours:9.3g} ms   {'; '.join(peers)}", flush=True)
            yield {
                "case": case.name,
                **vars(work),
                "hardware": hardware(work.device),
                "milliseconds": times,
            }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)}; all by default")
    for field in dataclasses.fields(Workload):
        parser.add_argument(f"--{field.name}", type=field.type, default=field.default)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--backend", choices=runtime.backends(), default=runtime.backend())
    parser.add_argument(
        "--grid", action="store_true", help="the kernels at other sizes and settings"
    )
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--json", type=Path)
    given, results = vars(parser.parse_args()), []
    for changes in GRID if given["grid"] else [{}]:
        chosen = given | changes
        if chosen["backend"] not in runtime.backends() or (changes and chosen == given):
            continue
        work = Workload(*(chosen[field.name] for field in dataclasses.fields(Workload)))
        importlib.import_module("numba").set_num_threads(chosen["threads"])
        torch.set_num_threads(chosen["threads"])
        with runtime.use_backend(chosen["backend"]):
            for result in run(
                work, given["groups"] or (KERNELS if changes else GROUPS), given["rounds"]
            ):
                results.append(result)
                if given[
                    "json"
                ]:  # after each case, so that a run that is cut short leaves what it has
                    given["json"].write_text(json.dumps(results, indent=1))


main()
