"""mvstride's side. Training runs the real script in train/; each mode prints its timings as one JSON line."""

import json
import runpy
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.speed.timing import finish, now
from benchmarks.speed.workloads import ROLLOUTS
from mvstride.inference.generator import Generator
from mvstride.inference.ranks import Ranks
from mvstride.records import read_records
from mvstride.records.media.loading import probe
from mvstride.settings import write_yaml
from mvstride.training.job import prepare
from mvstride.training.planning.estimate import count_parameters, update_flops
from mvstride.training.planning.resources import choose_strategy, find_hardware
from mvstride.training.planning.summary import mean_shape, peak_memory
from mvstride.training.recipe import recipe_of

ROOT = Path(__file__).parents[2]


def train(settings: dict[str, Any]) -> dict[str, float]:
    """The first `warm_up` steps are not timed."""
    warm_up, folder = settings.pop("warm_up"), Path(settings["output_dir"])
    write_yaml(folder / "given.yaml", settings)
    sys.argv = [str(ROOT / f"train/{settings['stage']}.py"), str(folder / "given.yaml")]
    # Neither side writes the trained model.
    with (
        patch("mvstride.training.trainer.export"),
        patch("mvstride.training.run.checkpoints.Checkpoints.save"),
        patch("mvstride.training.planning.resources.HostNeeds.refuse_small_disk"),
    ):
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()][warm_up:]
    job = prepare(recipe_of(settings))
    recipe, sizes = job.recipe, count_parameters(job.recipe, job.family)
    reply = round(np.mean([line.get("completion_length", 0) for line in lines]))
    shape = mean_shape(job, 1, range(warm_up + 1, job.steps + 1), reply)
    flops = update_flops(recipe, sizes, shape.forest, shape.targets, shape.attended)
    if (
        recipe.stage == "grpo"
    ):  # sampling and the reference are a forward pass each, against the update's three
        flops *= (4 + (recipe.beta > 0)) / 3
    phases = peak_memory(job, sizes, choose_strategy(recipe, sizes, find_hardware(Ranks())), shape)
    return {
        "seconds": float(np.mean([line["seconds"] for line in lines])),
        "tokens": shape.forest,
        "flops": flops,
        "estimated_gib": max(sum(parts.values()) for parts in phases.values()) / 2**30,
    }


def evaluate(settings: dict[str, Any]) -> dict[str, float]:
    responder = Generator(settings["model"], precision=settings["precision"])

    def answer(data: str) -> float:
        began = now()
        records = list(read_records(Path(data)))
        for _ in responder.respond(records, max_new_tokens=settings["max_new_tokens"]):
            pass
        return now() - began

    for data in settings["warm_up"]:
        answer(data)
    return {"seconds": answer(settings["data"])}


def decode(settings: dict[str, Any]) -> dict[str, float]:
    """One decode step: the time for replies of full length, less the time for their first tokens."""
    responder = Generator(settings["model"], precision=settings["precision"])
    if responder.policy.device.type == "cuda":
        responder.policy.compile_layers()
    prompts = [
        responder.policy.encoder.prompt(probe(record)) for record in read_records(Path(settings["data"]))
    ]
    pixels = {visual.key: responder.policy.collate.load(visual) for p in prompts for visual in p.visuals}

    def sample(tokens: int) -> float:
        began, seeds = now(), [(index,) for index in range(len(prompts))]
        options = {"rollouts": ROLLOUTS, "max_new_tokens": tokens, "temperature": 1.0}
        for _ in responder.sampler.sample(prompts, seeds, pixels=[pixels] * len(prompts), **options):
            pass
        return now() - began

    tokens = settings["max_new_tokens"]
    if responder.policy.device.type == "cuda":  # compile
        sample(1), sample(tokens)
    return {"seconds": (sample(tokens) - sample(1)) / (tokens - 1)}


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    finish(**{"eval": evaluate, "decode": decode}.get(given["stage"], train)(given))
