"""mvstride's side. Training runs the real script in train/; each mode prints its timings as one JSON line."""

import itertools
import json
import runpy
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mvstride.machine import set_up_process

set_up_process()  # as each of our commands does, before torch loads
# ruff: noqa: E402

import numpy as np

from benchmarks.speed.timing import Stopwatch, Timed, finish, now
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
from mvstride.training.run.log import Log

ROOT = Path(__file__).parents[2]


def train(settings: dict[str, Any]) -> dict[str, float]:
    """Seconds from the end of one step to the end of the next, after `warm_up` steps."""
    warm_up, steps, folder = settings.pop("warm_up"), settings.pop("steps"), Path(settings["output_dir"])
    settings["max_steps"] = warm_up + steps + 100  # so that the workers still load during the last timed step
    write_yaml(folder / "given.yaml", settings)
    sys.argv = [str(ROOT / f"train/{settings['stage']}.py"), str(folder / "given.yaml")]
    watch, lines, write = Stopwatch(warm_up, steps), [], Log.metrics

    def tick(log: Log, step: int, metrics: dict[str, float]) -> None:
        write(log, step, metrics)
        lines.extend([metrics] if step > warm_up else [])
        watch.tick()

    with (
        patch.object(Log, "metrics", tick),
        patch("mvstride.training.planning.resources.HostNeeds.refuse_small_disk"),  # no side saves anything
        suppress(Timed),
    ):
        runpy.run_path(sys.argv[0], run_name="__main__")
    job = prepare(recipe_of(settings))
    recipe, sizes = job.recipe, count_parameters(job.recipe, job.family)
    reply = round(np.mean([line.get("completion_length", 0) for line in lines]))
    shape = mean_shape(job, 1, range(warm_up + 1, warm_up + steps + 1), reply)
    flops = update_flops(recipe, sizes, shape.forest, shape.targets, shape.attended)
    if (
        recipe.stage == "grpo"
    ):  # sampling and the reference are a forward pass each, against the update's three
        flops *= (4 + (recipe.beta > 0)) / 3
    phases = peak_memory(job, sizes, choose_strategy(recipe, sizes, find_hardware(Ranks())), shape)
    drafts = [line["tokens_per_pass"] for line in lines if "tokens_per_pass" in line]
    return ({"tokens_per_pass": float(np.mean(drafts))} if drafts else {}) | {
        "seconds": watch.seconds / steps,
        "tokens": float(shape.forest),
        "flops": float(flops),
        "estimated_gib": max(sum(parts.values()) for parts in phases.values()) / 2**30,
    }


def evaluate(settings: dict[str, Any]) -> dict[str, float]:
    generator = Generator(settings["model"], precision=settings["precision"], **settings["budgets"])
    # Greedy replies of random weights go round in circles, which drafts would predict too easily.
    generator.sampler.speculative_decoding = False

    def answer(data: str) -> float:
        began = now()
        records = list(read_records(Path(data)))
        for _ in generator.respond(records, max_new_tokens=settings["max_new_tokens"]):
            pass
        return now() - began

    answer(settings["warm_up"])
    return {"seconds": answer(settings["data"])}


def decode(settings: dict[str, Any]) -> dict[str, float]:
    """One decode step: the time for replies of full length, less the time for their first tokens.

    Drafts cannot predict random weights, so `seconds` against `plain_seconds` is what missed drafts cost.
    """
    generator = Generator(settings["model"], precision=settings["precision"])
    if generator.policy.device.type == "cuda":
        generator.policy.compile_layers()
    prompts = [
        generator.policy.encoder.prompt(probe(record)) for record in read_records(Path(settings["data"]))
    ]
    pixels = {visual.key: generator.policy.collate.load(visual) for p in prompts for visual in p.visuals}

    calls = itertools.count()  # in the seeds, or drafts would repeat an earlier call's replies

    def sample(tokens: int, speculative: bool) -> float:
        generator.sampler.speculative_decoding, call = speculative, next(calls)
        began, seeds = now(), [(call, index) for index in range(len(prompts))]
        options = {"rollouts": ROLLOUTS, "max_new_tokens": tokens, "temperature": 1.0}
        for _ in generator.sampler.sample(prompts, seeds, pixels=[pixels] * len(prompts), **options):
            pass
        return now() - began

    tokens = settings["max_new_tokens"]
    for length in (1, tokens) if generator.policy.device.type == "cuda" else (1,):  # a GPU compiles
        sample(length, False), sample(length, True)
    prefill = sample(1, False)
    plain, speculative, again, plain_again = (sample(tokens, on) for on in (False, True, True, False))
    return {
        "seconds": ((speculative + again) / 2 - prefill) / (tokens - 1),
        "plain_seconds": ((plain + plain_again) / 2 - prefill) / (tokens - 1),
    }


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    finish(**{"eval": evaluate, "decode": decode}.get(given["stage"], train)(given))
