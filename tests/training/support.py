"""Small training runs."""

import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mvstride.training.recipe import recipe_of
from mvstride.training.trainer import train
from tests.support import WORDS

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "precision": "fp32",
    "max_image_tokens": 24,
    "global_batch_size": 6,
    "group_size": 3,
    "row_tokens": 200,
    "dataloader_num_workers": 0,
    "learning_rate": 1e-3,
    "max_steps": 2,
}
# A reward that differs between the rollouts of a random model.
VARIED = "def reward(completion_ids, **columns):\n    return [sum(ids) % 5 for ids in completion_ids]\n"


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def row(name, question, answer, images=()):
    turns = [("user", "<image>" * len(images) + question), ("assistant", answer)]
    messages = [{"role": role, "content": content} for role, content in turns]
    return {"id": str(name), "messages": messages, "images": [str(path) for path in images], "solution": "A"}


def write_data(path, images, count=16, seed=0):
    """Records of 0 to 2 images, with answers of very different lengths."""
    draw = random.Random(seed)

    def text(most):
        return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))

    views = [images[:0], images[:1], images[:2], images[2:4]]
    return write_lines(
        path, [row(i, text(5), text(draw.choice([1, 20])), draw.choice(views)) for i in range(count)]
    )


def grpo_settings(folder, reward=VARIED):
    (folder / "score.py").write_text(reward)
    return {
        "stage": "grpo",
        "rewards": [str(folder / "score.py")],
        "num_generations": 4,
        "max_completion_length": 8,
    }


def recipe(model, data, output_dir, **changes):
    paths = {"model": str(model), "data": str(data), "output_dir": str(output_dir)}
    return recipe_of({"stage": "sft"} | SETTINGS | paths | changes)


def run(model, data, output_dir, **changes):
    assert train(recipe(model, data, output_dir, **changes))
    return Path(output_dir)


def stopped(model, data, output_dir, **changes):
    """A run that was asked to stop, and so has taken one more step."""
    Path(output_dir).mkdir(exist_ok=True)
    (Path(output_dir) / "STOP").touch()
    assert not train(recipe(model, data, output_dir, **changes))
    return Path(output_dir)


def metrics(folder, name="metrics.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def weights(folder):
    return {name: w for path in sorted(folder.glob("*.safetensors")) for name, w in load_file(path).items()}


def update(run_folder, start):
    """How far each weight moved."""
    before = weights(start)
    return {name: w.double() - before[name].double() for name, w in weights(run_folder / "final").items()}


def typical_error(trained, exact_run, start):
    """The median relative error of the weights' moves. Adam makes a full step of mere noise, too."""
    before, exact = weights(start), update(exact_run, start)
    moved = torch.cat(
        [(weight.detach().double() - before[name]).flatten() for name, weight in trained.items()]
    )
    expected = torch.cat([exact[name].flatten() for name in trained])
    return (moved / expected - 1)[expected != 0].abs().median()


def on_call(monkeypatch, owner, name, number, effect):
    """Let `effect(*arguments)` happen just before the given call of a method."""
    original, calls = getattr(owner, name), []

    def wrapper(*arguments, **options):
        calls.append(None)
        if len(calls) == number:
            effect(*arguments)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapper)


def throw(error):
    def effect(*_):
        raise error

    return effect


def launch_command(ranks, *, deepspeed=False):
    """`accelerate launch` as a user would type it; with two ranks, over gloo on loopback."""
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_machines", "1"]
    if ranks == 1 and not deepspeed:
        return [*command, "--num_processes", "1"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free.getsockname()[1])]
    return [*command, "--use_deepspeed", "--num_processes", str(ranks), *address]


ON_CPU = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "GLOO_SOCKET_IFNAME": "lo"}


def run_on_two_ranks(jobs, folder, ranks=2):
    """Recipes' values, in one launch. With `stop`, a run is asked to stop after its first step."""
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [*launch_command(ranks, deepspeed=True), Path(__file__).with_name("rank_script.py")]
    command += [folder / "jobs.json", str(ranks)]
    done = subprocess.run(command, env=os.environ | ON_CPU, capture_output=True, text=True, timeout=900)
    if done.returncode:
        pytest.fail(done.stderr[-6000:], pytrace=False)
