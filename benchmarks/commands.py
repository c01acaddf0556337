"""Times each command as a user types it, on a small input and on one ten times larger.

python -m benchmarks.commands [--rooms 10]
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mvstride.models.tiny import write_tiny_model
from mvstride.records import read_records
from tests.chat_server import chat_server


def commands(rooms: int, endpoint: str) -> dict[str, str]:
    """Each reads what those before it wrote. Training is one epoch; GRPO takes a step for each room."""
    to = "--global_batch_size 32 --output_dir"
    views = " ".join(f"rooms/room-0-00000/view-0{index}.png" for index in range(max(1, rooms // 10)))
    steps = f"--all_stages.max_steps {rooms} --stages.grpo.max_steps {rooms // 5} --evaluate.limit {rooms}"
    return {
        "--help": "--help",
        "init": "init .",
        "scenes rooms": f"scenes rooms --count {rooms} --size 128x96 --out rooms",
        "generate": "generate rooms --out set --set sub_questions=0.2 --set splits.test=0.2",
        "audit": "audit set",
        "view": "view set --out view.html",
        "rewrite": f"rewrite set --out reworded --model echo --endpoint {endpoint}",
        "check": "check recipes/stage1.yaml --model ../model --data set/stage1.jsonl",
        "train/sft.py": f"recipes/stage1.yaml --model ../model --data set/stage1.jsonl {to} run",
        "train/cold_start.py": f"recipes/stage2.yaml --model run/final --data set/stage2.jsonl {to} two",
        "train/grpo.py": "recipes/stage3.yaml --model two/final --data set/stage3.jsonl --output_dir three "
        f"--global_batch_size 4 --max_completion_length 32 --max_steps {rooms}",
        "eval": "eval run/final set/test.jsonl --out run/eval --max-new-tokens 16",
        "score": "score records --data set/test.jsonl --predictions run/eval/records/predictions.jsonl",
        "report": "report run",
        "filter": "filter run/final set/stage3.jsonl --out pool.jsonl --max-new-tokens 8",
        "ask": f"ask run/final {views} --question Where? --max-new-tokens {rooms}",
        "run": f"run recipes/demo/pipeline.yaml --inputs.rooms.count {5 * rooms} {steps}",
    }


def echo(body: dict) -> str:
    """An endpoint that answers at once, with the text that it was to reword."""
    return "So: " + body["messages"][0]["content"].split("\n\n", 1)[1]


def timed(name: str, arguments: str, folder: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    start = [name] if name.endswith(".py") else ["-m", "mvstride"]
    began, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, *start, *shlex.split(arguments)], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{name} failed: {done.stderr.strip()[-2000:]}")
    return time.perf_counter() - began, sum(os.times()[2:4]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=10)
    small = parser.parse_args().rooms
    with tempfile.TemporaryDirectory() as name, chat_server(echo) as server:
        os.environ["MVSTRIDE_CACHE"] = f"{name}/cache"
        folders = {rooms: Path(name, str(rooms)) for rooms in (small, 10 * small)}
        for folder in folders.values():
            folder.mkdir()
        print(f"{'wall (CPU) seconds':20}" + "".join(f"{rooms:>10} rooms" for rooms in folders))
        for command in commands(small, server.url):
            times = [
                timed(command, commands(rooms, server.url)[command], folder)
                for rooms, folder in folders.items()
            ]
            print(f"{command:22}" + "".join(f"{wall:8.1f} ({cpu:5.1f})" for wall, cpu in times), flush=True)
            if command == "generate":
                records = read_records(folders[small] / "set/stage1.jsonl")
                write_tiny_model(Path(name, "model"), [turn.text for r in records for turn in r.messages])
        for file in ("stage1", "stage2", "stage3", "test"):
            counts = [(folder / f"set/{file}.jsonl").read_bytes().count(b"\n") for folder in folders.values()]
            print(f"{file + ' records':20}" + "".join(f"{count:16,}" for count in counts))


if __name__ == "__main__":
    main()
