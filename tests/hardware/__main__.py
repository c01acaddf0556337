"""All that needs a real GPU, in parts of under 8 minutes, the most important first. It needs no network."""

import argparse
import json
import sys
import tempfile
import time
import traceback
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks.speed.workloads import PRESETS
from mvstride.files import write_text
from tests.hardware.parts import PARTS, Machine

parser = argparse.ArgumentParser(prog="python -m tests.hardware", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument(
    "--out", type=Path, default=Path("gpu-results.json"), help="results are added to this file"
)
parser.add_argument(
    "--preset", choices=PRESETS, default="8b", help="the model's size; tiny is for the stand-in"
)
parser.add_argument("--minutes", type=float, default=8, help="after which a part is ended, and has failed")
given = parser.parse_args()
if unknown := set(given.parts) - set(PARTS):
    parser.error(f"unknown part {min(unknown)}")
if not torch.cuda.is_available():
    parser.error("torch sees no GPU; `make rehearse` runs the CUDA path without one")

results = json.loads(given.out.read_text()) if given.out.exists() else {"parts": {}}
about = {"gpu": torch.cuda.get_device_name(), "gpus": torch.cuda.device_count(), "preset": given.preset}
about["versions"] = {name: version(name) for name in ("torch", "transformers")}
names = given.parts or list(PARTS)
with tempfile.TemporaryDirectory() as folder:
    machine = Machine(Path(folder), given.preset)
    for name in names:
        began = time.monotonic()
        machine.deadline = began + 60 * given.minutes
        try:
            result = {"passed": True} | PARTS[name](machine)
        except Exception:
            result = {"passed": False, "error": traceback.format_exc()[-4000:]}
        results["parts"][name] = about | {"part_seconds": round(time.monotonic() - began)} | result
        write_text(given.out, json.dumps(results, indent=1))
        print(name, json.dumps(result), flush=True)
failed = [name for name in names if not results["parts"][name]["passed"]]
print(f"{len(names) - len(failed)} passed, {len(failed)} failed")
sys.exit(bool(failed))
