"""Time and memory of checking data, at one size and at ten times that size.

    python benchmarks/checking.py [--records 20000] [--workers N] [--model FOLDER]

Each figure comes from a process of its own. With --model, the check also counts that model's tokens.
The last line of output is one JSON object.
"""

import argparse
import io
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

RECORDS_PER_IMAGE = 24  # as in the paper's generated data


def write_data(folder: Path, records: int, size: tuple[int, int]) -> Path:
    """Two-view questions over JPEG files that all differ."""
    import PIL.Image

    draw, picture = random.Random(0), io.BytesIO()
    noise = PIL.Image.frombytes("RGB", (40, 30), draw.randbytes(3600))
    noise.resize(size, PIL.Image.Resampling.BICUBIC).save(picture, "JPEG", quality=90)
    images = max(10, records // RECORDS_PER_IMAGE // 10 * 10)
    for index in range(images):
        path = folder / f"scene{index // 10}" / f"{index % 10}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.getvalue() + str(index).encode())
    options = ["left", "right", "front-left", "behind"]
    listed = "\n".join(f"{letter}. {text}" for letter, text in zip("ABCD", options, strict=True))
    with (folder / "data.jsonl").open("w") as file:
        for index in range(records):
            scene, views = f"scene{index * (images // 10) // records}", draw.sample(range(10), 2)
            question = f"<image><image>Seen from the camera of image 2, where is chair {index} of image 1?"
            row = {
                "id": f"q{index}",
                "messages": [
                    {"role": "user", "content": f"{question}\n{listed}"},
                    {"role": "assistant", "content": "B. right"},
                ],
                "images": [f"{scene}/{view}.jpg" for view in views],
                "solution": "B",
                "meta": {
                    "level": 3,
                    "task": "camera_object",
                    "scene": scene,
                    "views": views,
                    "options": options,
                },
            }
            file.write(json.dumps(row) + "\n")
    return folder / "data.jsonl"


def token_check(model: str) -> Any:
    from mvstride.batching.encoder import Encoder
    from mvstride.models.families import load_family
    from mvstride.models.inference_config import InferenceConfig

    family = load_family(Path(model), InferenceConfig())
    encoder = Encoder(family.processor, family)

    class Check:
        key = model

        def __call__(self, record: Any) -> tuple[int, int]:
            sequence = encoder.conversation(record)
            return len(sequence), len(sequence.targets)

    return Check()


def measure(data: str, workers: int | None, model: str | None) -> dict[str, float]:
    """One load in this process. Times leave out imports."""
    from mvstride.records import load_records

    check = token_check(model) if model else None
    before, started = os.times(), time.perf_counter()
    table = load_records(data, purpose="sft", workers=workers, check=check)
    table.image_keys, table.tokens, table.fingerprint  # noqa: B018
    seconds, cpu_seconds = time.perf_counter() - started, sum(os.times()[:4]) - sum(before[:4])
    peaks = [
        resource.getrusage(who).ru_maxrss >> 10 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    ]
    private = int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0])
    indices = random.Random(0).choices(range(len(table)), k=20_000)
    started = time.process_time()
    for start in range(0, len(indices), 250):
        table.take(indices[start : start + 250])
    return {
        "seconds": round(seconds, 2),
        "cpu_seconds": round(cpu_seconds, 2),
        "peak_mib": peaks[0],
        "worker_peak_mib": peaks[1],
        "private_mib": private >> 10,  # what each rank holds; the rest of its peak is mapped and shared
        "read_microseconds": round((time.process_time() - started) / len(indices) * 1e6, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--records", type=int, default=20_000, help="the smaller size")
    parser.add_argument("--image-size", type=int, nargs=2, default=(640, 480))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--model")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.workers, options.model)))
        return
    results: dict[str, Any] = {"cores": os.cpu_count()}
    for records in (options.records, 10 * options.records):
        with tempfile.TemporaryDirectory() as folder:
            data = write_data(Path(folder), records, tuple(options.image_size))
            command = [sys.executable, *sys.argv, "--measure", str(data)]
            for state in ("first", "cached"):
                output = subprocess.check_output(
                    command, env=os.environ | {"MVSTRIDE_CACHE": f"{folder}/cache"}
                )
                results[f"{state}_{records}"] = json.loads(output)
                print(f"{records:,} records, {state}: {output.decode().strip()}", flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
