"""mvstride beside TRL and ms-swift at their best, on the same model and files. The last line is JSON."""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

import torch

from benchmarks.speed.rounds import Comparison, Result
from benchmarks.speed.suite import GPU, WORKLOADS, Suite
from benchmarks.speed.workloads import PRESETS
from mvstride.machine import cores

PACKAGES = {"mvstride", "torch", "transformers", "trl", "liger_kernel", "flash_attn"}


def hardware() -> str:
    if GPU:
        return torch.cuda.get_device_name()
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{name[1] if name else platform.machine()}, {cores()} cores"


def summary(comparison: Comparison, suite: Suite) -> Result:
    result = comparison.summary()
    if "flops" in result:
        result["real_tokens_per_second"] = result.pop("tokens") / result["seconds"]
        result["mfu"] = result.pop("flops") / result["seconds"] / suite.peak_flops
    return result


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; all by default")
    parser.add_argument("--preset", choices=PRESETS, default="8b" if GPU else "small")
    parser.add_argument("--steps", type=int, default=2, help="timed steps of each training run")
    parser.add_argument("--rounds", type=int, default=3, help="how often each workload is timed")
    parser.add_argument("--swift", type=Path, help="the Python of an environment with ms-swift")
    parser.add_argument(
        "--demo", type=Path, help="a folder in which `mvstride demo` has run, for grpo_chains"
    )
    given = parser.parse_args()
    if unknown := set(given.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {min(unknown)}")
    if min(given.steps, given.rounds) < 1:
        parser.error("--steps and --rounds must be 1 or more")
    names = given.workloads or [name for name in WORKLOADS if given.demo or name != "grpo_chains"]
    pythons = {"trl": Path(sys.executable)} | ({"swift": given.swift.absolute()} if given.swift else {})
    comparisons: dict[str, Comparison] = {}
    with tempfile.TemporaryDirectory() as folder:
        for cache in ("MVSTRIDE_CACHE", "MODELSCOPE_CACHE", "HF_DATASETS_CACHE"):
            os.environ[cache] = str(Path(folder) / cache)
        suite = Suite(PRESETS[given.preset], Path(folder), given.steps, pythons, given.demo)
        for _ in range(given.rounds):
            for name in names:
                if name not in comparisons:
                    comparisons[name] = WORKLOADS[name](suite)
                comparisons[name].play_round()
                print(name, json.dumps(summary(comparisons[name], suite)), flush=True)
    versions = {d.name: d.version for d in distributions() if d.name.replace("-", "_") in PACKAGES}
    report = {"hardware": hardware(), "matmul_tflops": suite.peak_flops / 1e12, "versions": versions}
    results = {name: summary(comparison, suite) for name, comparison in comparisons.items()}
    print(json.dumps(report | {"preset": given.preset, "workloads": results}))


if __name__ == "__main__":
    main()
