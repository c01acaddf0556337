"""The shipped recipes at 8B on the stand-in GPU. The last line printed is one JSON object, of counts only."""

import argparse
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.rehearsal.rehearse import rehearse
from tests.rehearsal.scenarios import SCENARIOS

parser = argparse.ArgumentParser(prog="python -m tests.rehearsal", description=__doc__)
parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(SCENARIOS)}; all by default")
parser.add_argument("--layers", type=int, help="use only this many of the model's layers")
parser.add_argument("--steps", type=int, help="in place of each scenario's own number")
parser.add_argument("--jobs", type=int, default=2, help="scenarios at a time; each takes up to 6 GiB of RAM")
given = parser.parse_args()
if unknown := set(given.scenarios) - set(SCENARIOS):
    parser.error(f"unknown scenario {min(unknown)}")


def figures(name):
    try:
        result = rehearse(name, layers=given.layers, steps=given.steps)
    except subprocess.CalledProcessError as error:
        result = {"failed": error.returncode}
    print(name, json.dumps(result), flush=True)
    return name, result


with ThreadPoolExecutor(given.jobs) as threads:
    results = dict(threads.map(figures, given.scenarios or SCENARIOS))
print(json.dumps(results))
raise SystemExit(any("failed" in result for result in results.values()))
