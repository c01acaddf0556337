"""Times each command as a user types it, on a small input and on one ten times larger.

python benchmarks/commands.py [--rooms 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mvstride.models.tiny import write_tiny_model
from mvstride.records import read_records

ROOT = Path(__file__).parents[1]


def commands(rooms: int) -> dict[str, str]:
    """Each reads what those before it wrote."""
    train = "--model ../model --global_batch_size 32 --output_dir"
    return {
        "--help": "--help",
        "scenes rooms": f"scenes rooms --count {rooms} --size 128x96 --out rooms",
        "generate": "generate rooms --out data --set sub_questions=0.2 --set splits.test=0.2",
        "audit": "audit data",
        "view": "view data --out view.html",
        "check": f"check {ROOT}/recipes/stage1.yaml --model ../model --data data/stage1.jsonl",
        "train/sft.py": f"{ROOT}/recipes/stage1.yaml --data data/stage1.jsonl {train} run",
        "eval": "eval run/final data/test.jsonl --out run/eval --max-new-tokens 16",
        "score": "score records --data data/test.jsonl --predictions run/eval/records/predictions.jsonl",
        "report": "report run",
        "filter": "filter run/final data/stage3.jsonl --out pool.jsonl --max-new-tokens 8",
    }


def timed(name: str, arguments: str, folder: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    start = [str(ROOT / name)] if name.endswith(".py") else ["-m", "mvstride"]
    began, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, *start, *arguments.split()], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        print(f"{name} ended with: {done.stderr.strip()[-300:]}", file=sys.stderr)
    return time.perf_counter() - began, sum(os.times()[2:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=10)
    small = parser.parse_args().rooms
    with tempfile.TemporaryDirectory() as name:
        os.environ["MVSTRIDE_CACHE"] = f"{name}/cache"
        folders = {rooms: Path(name, str(rooms)) for rooms in (small, 10 * small)}
        for folder in folders.values():
            folder.mkdir()
        print(f"{'wall (CPU) seconds':20}" + "".join(f"{rooms:>10} rooms" for rooms in folders))
        for command in commands(small):
            times = [timed(command, commands(rooms)[command], folder) for rooms, folder in folders.items()]
            print(f"{command:20}" + "".join(f"{wall:8.1f} ({cpu:5.1f})" for wall, cpu in times), flush=True)
            if command == "generate":
                records = read_records(folders[small] / "data/stage1.jsonl")
                write_tiny_model(Path(name, "model"), [turn.text for r in records for turn in r.messages])
        for file in ("stage1", "stage3", "test"):
            counts = [
                (folder / f"data/{file}.jsonl").read_bytes().count(b"\n") for folder in folders.values()
            ]
            print(f"{file + ' records':20}" + "".join(f"{count:16,}" for count in counts))


if __name__ == "__main__":
    main()
