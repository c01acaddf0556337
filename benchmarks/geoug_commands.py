"""Times the commands that generate and measure depth, on a small input and on one ten times larger.

python -m benchmarks.geoug_commands MODEL DATA [--count 30] [--only depth report]

MODEL was trained on traces, and DATA is the folder that `mvstride geoug data` wrote. Each command starts with
an empty cache of depth maps.
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.commands import timed
from mvstride.records import read_records


def commands(count: int, pictures: list[str]) -> dict[str, str]:
    """Each reads what those before it wrote."""
    asked = f"data/test.jsonl --circular --limit {count}"
    targets = f"data/depth-test.jsonl --limit {count}"
    return {
        "depth": f"geoug depth model {' '.join(pictures[:count])} --out maps{count}",
        "score": f"geoug score model {targets} --out scores{count}",
        "readout": f"eval stored {asked} --mode readout --out readout{count}",
        "eval": f"eval model {asked} --controls never,always,readout --out eval{count}",
        "report": f"report eval{count}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--only", nargs="+", default=list(commands(0, [])))
    given = parser.parse_args()
    counts = given.count, 10 * given.count
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").symlink_to(given.model.resolve())
        (folder / "data").symlink_to(given.data.resolve())
        pictures = []
        for number, record in enumerate(read_records(given.data / "depth-test.jsonl")):
            pictures.append(f"{number}.png")
            (folder / pictures[-1]).symlink_to(str(record.media[0].source))
        print(f"{'wall (CPU) seconds':20}" + "".join(f"{count:>16}" for count in counts))
        for command in given.only:
            times = []
            for count in counts:
                os.environ["MVSTRIDE_CACHE"] = f"{name}/cache-{command}-{count}"
                times.append(timed(command, commands(count, pictures)[command], folder))
            print(f"{command:20}" + "".join(f"{wall:8.1f} ({cpu:5.1f})" for wall, cpu in times), flush=True)


if __name__ == "__main__":
    main()
