"""Time `mvstride generate` on ready scenes, and check that its memory is flat and its bytes are stable.

    python benchmarks/generation.py [--scenes DIR] [--records 314000] [--workers 2] [--out DIR]

Without --scenes, rooms are built first, which is not timed.
"""

import argparse
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mvstride.questions.settings import SPLITS
from mvstride.scenes import find_scenes

MVSTRIDE = [sys.executable, "-m", "mvstride"]
# A little under what a built-in room of ten views yields, averaged over the splits.
RECORDS_PER_ROOM = 290


def run(scenes: list[Path], out: Path, workers: int) -> int:
    """Print one row: the peak memory is that of the largest process."""
    command = [*MVSTRIDE, "generate", *map(str, scenes), "--out", str(out), "--workers", str(workers)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        raise SystemExit("mvstride generate failed")
    records = 0
    for split in SPLITS:
        with (out / f"{split}.jsonl").open("rb") as file:
            records += sum(1 for _ in file)
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{len(scenes):7,}{workers:8}{records:10,}{wall:9.1f}{cpu:9.1f}{peak:10.0f}", flush=True)
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=Path)
    parser.add_argument("--records", type=int, default=314_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--out", type=Path, help="keep the large dataset here")
    arguments = parser.parse_args()
    count = -(-arguments.records // RECORDS_PER_ROOM)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if arguments.scenes is None:
            arguments.scenes = scratch / "rooms"
            rooms = f"scenes rooms --count {count} --size 128x96 --views 10 --draft --no-maps".split()
            subprocess.run([*MVSTRIDE, *rooms, "--out", str(arguments.scenes)], check=True)
        scenes = find_scenes([arguments.scenes])[:count]
        few = scenes[: max(len(scenes) // 20, 1)]
        print(f"{'scenes':>7}{'workers':>8}{'records':>10}{'wall s':>9}{'CPU s':>9}{'peak MiB':>10}")
        run(few, scratch / "alone", 1)
        run(few, scratch / "together", arguments.workers)
        names = [f"{split}.jsonl" for split in SPLITS]
        same, _, _ = filecmp.cmpfiles(scratch / "alone", scratch / "together", names, shallow=False)
        records = run(scenes, arguments.out or scratch / "all", arguments.workers)
    print(f"Same bytes with 1 and {arguments.workers} workers: {same == names}")
    if records < arguments.records:
        print(f"These scenes yield fewer than {arguments.records:,} records.")


if __name__ == "__main__":
    main()
