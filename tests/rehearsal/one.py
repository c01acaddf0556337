"""Runs one scenario through its real entry point, on the stand-in GPU, and writes its figures."""

# ruff: noqa: E402

import json
import runpy
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mvstride.machine import set_up_process

set_up_process()  # as the entry point would, before torch loads

import torch
from torch._dynamo.utils import counters as compiler

from mvstride import cli
from mvstride.inference.decoding.batch import DecodeBatch
from mvstride.training import trainer
from mvstride.training.engines import base as engine
from mvstride.training.engines.strategy import Hardware
from mvstride.training.objectives import rollouts
from mvstride.training.planning import (
    estimate,
    resources,
    summary,
)
from mvstride.training.recipe import load_recipe
from mvstride.training.run import checkpoints
from mvstride.training.run.watchdog import Watchdog
from tests.rehearsal import patches
from tests.rehearsal.scenarios import SCENARIOS
from tests.standin import cluster
from tests.standin.counters import counters, cudnn_plans

GIB = 2**30


class Recorder:
    """Running totals, and their values at the start of each step."""

    def __init__(self):
        self.own, self.steps, self.reserved = Counter(), [], 0
        self._around(trainer, "_take_step", self._step)
        self._around(Watchdog, "__exit__", self._end)
        self._around(engine.Engine, "add", lambda *_: self._adding("rows"))
        self._around(rollouts.Rollouts, "groups", lambda *_: self._syncs_of("sampling"))
        self._around(checkpoints.Checkpoints, "save", lambda *_: self._syncs_of("saving"))
        self.prompts_at_once = 0
        self._around(DecodeBatch, "_decode", self._decoding)
        self._around(torch.cuda, "reset_peak_memory_stats", self._before_reset)

    @staticmethod
    def _around(owner, name, context):
        original = getattr(owner, name)

        def wrapped(*args, **kwargs):
            with context(*args):
                return original(*args, **kwargs)

        setattr(owner, name, wrapped)

    @contextmanager
    def _step(self, job, *_):
        self.job = job
        self.steps.append(self.totals())
        yield

    @contextmanager
    def _end(self, *_):
        self.end = self.totals()
        yield

    @contextmanager
    def _adding(self, name):
        self.own[name] += 1
        yield

    @contextmanager
    def _syncs_of(self, phase):
        before = self.totals()["syncs"]
        yield
        self.own[f"{phase}_syncs"] += self.totals()["syncs"] - before

    @contextmanager
    def _decoding(self, batch, *_):
        self.prompts_at_once = max(self.prompts_at_once, len(batch.seats))
        yield

    @contextmanager
    def _before_reset(self, *_):
        self.reserved = max(self.reserved, torch.cuda.max_memory_reserved())
        yield

    def totals(self):
        return self.own + Counter(
            graphs=compiler["stats"]["unique_graphs"],
            captures=counters.captures,
            syncs=counters.host_syncs + counters.pageable_copies,
            wire=sum(cluster.sent.values()),
            gradients=sum(cluster.sent[name] for name in cluster.REDUCTIONS),
        )

    def figures(self):
        return {
            "peak_gib": torch.cuda.max_memory_allocated() / GIB,
            "reserved_gib": max(self.reserved, torch.cuda.max_memory_reserved()) / GIB,
            "pinned_gib": counters.pinned_bytes / GIB,
            "compiled_graphs": self.totals()["graphs"],
            "graph_breaks": sum(compiler["graph_break"].values()),
            "captures": counters.captures,
            "prompts_at_once": self.prompts_at_once,
            "cudnn_plans": len(cudnn_plans),
            "illegal_calls": counters.illegal_calls,
        }

    def training_figures(self, ranks):
        """Rates are over the steps after the first, where there are any."""
        job, end, counted = self.job, self.end, self.steps[1:] or self.steps
        rates = Counter({name: (total - counted[0][name]) / len(counted) for name, total in end.items()})
        sizes = estimate.count_parameters(job.recipe, job.family)
        hardware = replace(Hardware.h100s(ranks), gpu_bytes=torch.cuda.get_device_properties().total_memory)
        strategy = resources.choose_strategy(job.recipe, sizes, hardware)
        phases = summary.peak_memory(job, sizes, strategy, summary.typical_shape(job, ranks))
        one_reduction = 2 * sizes.trainable * (ranks - 1) / ranks
        own_syncs = rates["syncs"] - rates["sampling_syncs"] - rates["saving_syncs"]
        return {
            "estimated_gib": max(sum(parts.values()) for parts in phases.values()) / GIB,
            "graphs_after_step_2": end["graphs"] - [*self.steps, end, end][2]["graphs"],
            "captures_per_step": rates["captures"],
            "rows_per_step": rates["rows"],
            "host_syncs_per_row": own_syncs / rates["rows"],
            "sampler_syncs_per_step": rates["sampling_syncs"],
            "wire_gb_per_step": rates["wire"] / 1e9,
            "gradient_gb_per_step": rates["gradients"] / 1e9,
            "reductions_per_step": rates["gradients"] / one_reduction if one_reduction else 0,
            "checkpoint_gb": sum(patches.checkpoint_bytes) * ranks / 1e9,
        }


def run(scenario, model, data, overrides, folder):
    if not scenario.recipe:
        sys.argv = ["mvstride", "eval", model, data, "--out", folder]
        cli.main()
    script = f"train/{load_recipe(Path(scenario.recipe)).stage}.py"
    given = scenario.overrides | overrides | {"model": model, "data": data, "output_dir": folder}
    sys.argv = [
        script,
        scenario.recipe,
        *(w for key, value in given.items() for w in (f"--{key}", str(value))),
    ]
    runpy.run_path(script, run_name="__main__")


def main(name, model, data, overrides, result):
    scenario = SCENARIOS[name]
    if scenario.ranks > 1:
        cluster.join(scenario.ranks)
    patches.apply(zero=scenario.ranks > 1)
    recorder = Recorder()
    with tempfile.TemporaryDirectory() as folder:
        try:
            run(scenario, model, data, json.loads(overrides), folder)
        except SystemExit as end:
            if end.code:
                raise
    figures = recorder.figures() | (recorder.training_figures(scenario.ranks) if scenario.recipe else {})
    Path(result).write_text(json.dumps({key: round(value, 2) for key, value in figures.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
