"""Times the commands that generate and measure depth, on a small input and on one ten times larger.

python -m benchmarks.geoug_commands RUN [--count 30] [--only depth report]

RUN is the finished run of recipes/geoug/demo.yaml. Each command starts with an empty cache of depth maps.
"""

import argparse
import math
import os
import tempfile
from itertools import islice
from pathlib import Path

import PIL.Image

from benchmarks.commands import timed
from mvstride.records import read_records

QUESTION = "Closer?\nA. [312,540]\nB. [700,421]"


def commands(count: int) -> dict[str, str]:
    """Each reads what those before it wrote. A command that takes one picture gets a larger one."""
    model, data = "run/grpo/final", "run/inputs/geoug"
    asked, picture = f"{data}/test.jsonl --circular --limit {count}", f"{model} large{count}.png"
    pictures = " ".join(f"{number}.png" for number in range(count))
    sizes = f"--inputs.rooms.count {count} --stages.sft.max_text_tokens {100 * count}"
    return {
        "depth": f"geoug depth {model} {pictures} --out maps{count}",
        "cloud": f"geoug cloud {picture} --out cloud{count}.ply",
        "view": f"geoug view {picture} --instruction 'Turn left.' --out view{count}.png",
        "ask": f"ask {picture} --question '{QUESTION}' --out asked{count}.png",
        "score": f"geoug score {model} {data}/depth-test.jsonl --limit {count} --out scores{count}",
        "audit": f"geoug audit questions{count}.jsonl",
        "traces": f"geoug traces run/sft/final questions{count}.jsonl --image-root {data} --no-boxes "
        f"--max-new-tokens 80 --out traces{count}.jsonl",
        "readout": f"eval stored {asked} --mode readout --out readout{count}",
        "eval": f"eval {model} {asked} --controls never,always,readout --out eval{count}",
        "report": f"report eval{count}",
        "compare": f"geoug compare recipes/geoug/demo/compare.yaml {sizes} --evaluate.limit {count} "
        f"--output_dir compare{count}",
    }


def write_inputs(folder: Path, run: Path, counts: tuple[int, int]) -> None:
    data = run.resolve() / "inputs/geoug"
    (folder / "run").symlink_to(run.resolve())
    timed("init", "init .", folder)
    for number, record in enumerate(islice(read_records(data / "depth-test.jsonl"), max(counts))):
        (folder / f"{number}.png").symlink_to(str(record.media[0].source))
    for count in counts:
        side = round(60 * math.sqrt(count))
        PIL.Image.open(folder / "0.png").resize((side, side)).save(folder / f"large{count}.png")
        with (data / "stage2.jsonl").open("rb") as lines:
            (folder / f"questions{count}.jsonl").write_bytes(b"".join(islice(lines, 10 * count)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--only", nargs="+", choices=commands(0), default=list(commands(0)))
    given = parser.parse_args()
    counts = given.count, 10 * given.count
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name), given.run, counts)
        print(f"{'wall (CPU) seconds':20}" + "".join(f"{count:>16}" for count in counts))
        for command in given.only:
            times = []
            for count in counts:
                os.environ["MVSTRIDE_CACHE"] = f"{name}/cache-{command}-{count}"
                times.append(timed(command, commands(count)[command], Path(name)))
            print(f"{command:20}" + "".join(f"{wall:8.1f} ({cpu:5.1f})" for wall, cpu in times), flush=True)


if __name__ == "__main__":
    main()
