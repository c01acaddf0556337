"""A rehearsal's model folder and data. They are made once, and kept beside the stand-in's library."""

import json
import os
import random
import shutil
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import PIL.Image

from benchmarks.speed.workloads import PRESETS, WORDS
from mvstride.files import locked, staged
from tests.standin.launcher import BUILD

SAMPLES = Path(os.environ["MVSTRIDE_SAMPLES"]).resolve() if os.environ.get("MVSTRIDE_SAMPLES") else None
INPUTS = BUILD / "inputs"
ROOM_SIZES = ["1024x768", "640x480", "1280x720"]
PHOTO_SIZES = [(1296, 968), (640, 480), (1024, 768), (1920, 1080), (768, 1024), (500, 375), (512, 512)]
STEPS, GENERATED_SHARE = 20, 0.16  # the paper's Stage 1 is otherwise open-source data, which shares no image


def _once(path, make):
    with locked(path.with_name(f"{path.name}.making")):
        if not path.exists():
            with staged(path) as partial:
                make(partial)
    return path


def _command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "mvstride", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
    )


def _rooms():
    folders = [INPUTS / f"rooms-{size}" for size in ROOM_SIZES]
    for seed, (size, folder) in enumerate(zip(ROOM_SIZES, folders, strict=True)):
        options = ["--draft", "--figure", "--small-moves", 2, "--size", size, "--seed", seed]
        _command("scenes", "rooms", "--count", 5, "--palette", "category", *options, "--out", folder)
    return folders


def _generated(*command):
    folder = INPUTS / command[0]
    with locked(INPUTS / "rooms.making"):
        if not folder.exists():
            _command(*command, *_rooms(), "--out", folder)
    return folder


def _rows(folder, *names):
    """With absolute paths, so that they can be written elsewhere."""
    rows = [json.loads(line) for name in names for line in (folder / f"{name}.jsonl").open()]
    for row in rows:
        row["images"] = [str(folder / image) for image in row["images"]]
        row |= {key: str(folder / row[key]) for key in ("target_image", "target_depth") if key in row}
    return rows


def _photos(folder):
    folder.mkdir()
    for number, size in zip(range(420), cycle(PHOTO_SIZES)):
        blotches = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
        PIL.Image.fromarray(blotches).resize(size).save(folder / f"{number}.jpg")


def _open_source_rows(count):
    draw, photos = random.Random(0), sorted(map(str, _once(INPUTS / "photos", _photos).iterdir()))
    for _ in range(count):
        images = draw.sample(photos, draw.choice([1, 1, 2, 2, 3]))
        question, answer = (" ".join(draw.choices(WORDS, k=draw.randint(*n))) for n in ((35, 85), (4, 20)))
        turns = [("user", "<image>" * len(images) + question), ("assistant", answer)]
        yield {"images": images, "messages": [{"role": role, "content": text} for role, text in turns]}


def _repeated(rows, count):
    return list(islice(cycle(rows), count))


def _stage1():
    count = round(STEPS * 256 * GENERATED_SHARE)
    generated = _repeated(_rows(_generated("generate"), "stage1"), count)
    return [*generated, *_open_source_rows(STEPS * 256 - count)]


def _chains():
    """Few rooms give few chains. Each repeat is reworded, or a step would compute it only once."""
    rows = _repeated(_rows(_generated("generate"), "stage2"), 3 * 256)
    for number, row in enumerate(rows):
        *before, question, reply = row["messages"]
        yield row | {
            "messages": [*before, question | {"content": f"{question['content']} ({number})"}, reply]
        }


DATA = {
    "stage1": _stage1,
    "stage2": _chains,
    "six_views": lambda: [row for row in _chains() if len(row["images"]) == 6],
    "stage3": lambda: _repeated(_rows(_generated("generate"), "stage3"), STEPS * 64),
    "questions": lambda: _rows(_generated("generate"), "stage3")[:128],
    "six_view_questions": lambda: [row for row in DATA["questions"]() if len(row["images"]) == 6],
    "geoug": lambda: _rows(_generated("geoug", "data"), "stage1", "depth", "view", "ego"),
    "geoug_questions": lambda: _rows(_generated("geoug", "data"), "stage3")[:24],
}


def data(name):
    def write(path):
        rows = (row | {"id": str(number)} for number, row in enumerate(DATA[name]()))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    return _once(INPUTS / f"{name}.jsonl", write)


def vae():
    """The architecture of the shipped VAE, with random weights."""

    def write(folder):
        from diffusers import AutoencoderKL

        blocks = {
            "down_block_types": ("DownEncoderBlock2D",) * 4,
            "up_block_types": ("UpDecoderBlock2D",) * 4,
        }
        AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks).save_pretrained(
            folder
        )

    return _once(INPUTS / "vae", write)


def _write_model(folder, family, layers):
    import torch
    from safetensors.torch import save_file
    from transformers import AutoProcessor

    from mvstride.models import tiny
    from tests.rehearsal.architectures import ARCHITECTURES

    if SAMPLES:
        processor = AutoProcessor.from_pretrained(SAMPLES / "qwen3-vl/4B-Instruct")
    else:
        texts = [
            turn["content"] for row in _rows(_generated("generate"), "stage2") for turn in row["messages"]
        ]
        processor = tiny.make_processor(tiny.train_tokenizer([*texts, *[" ".join(WORDS)] * 9], 4096))
    config, processor = ARCHITECTURES[family](processor, layers)
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    save_file({"none": torch.zeros(1)}, folder / "model.safetensors")  # patches.py makes the weights


def model(layers=None, family="qwen3_vl"):
    """One of architectures.py, or its first `layers`. It has Qwen's tokenizer if MVSTRIDE_SAMPLES is set."""
    name = f"{family}-{layers or 'whole'}-{'qwen' if SAMPLES else 'own'}-processor"
    return _once(INPUTS / name, lambda folder: _write_model(folder, family, layers))


def with_head(start, settings):
    """The model with a generation head, as co-training leaves it."""

    def write(folder):
        from mvstride.geoug.head.latent_codec import LatentCodec
        from mvstride.geoug.head.model import GenerationHead, save_head

        shutil.copytree(start, folder)
        head = GenerationHead(settings, LatentCodec(settings).load("cpu"), PRESETS["8b"].text["hidden_size"])
        (folder / "generation").mkdir()
        save_head(head.settings, head.latent_codec, head.state_dict(), folder / "generation")

    return _once(start.with_name(f"{start.name}-with-head"), write)
