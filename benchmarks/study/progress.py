"""A run's accuracy at each of its checkpoints, beside what it had cost by then."""

import json
from collections import Counter
from pathlib import Path

import torch

from benchmarks.study.results import PROGRESS
from mvstride.evaluation.api import evaluate
from mvstride.inference.journal import read_whole_lines, write_json
from mvstride.pipeline.folder import TRAINING
from mvstride.pipeline.plan import Plan
from mvstride.training.job import TrainingJob, prepare
from mvstride.training.recipe import load_recipe
from mvstride.training.run.export import export
from mvstride.training.run.folder import RunFolder

SAMPLED_STEPS = 50


def _sharing(job: TrainingJob) -> dict[str, float]:
    """An image passes through the decoder once for each distinct series of images that it ends."""
    records, company, prefixes = 0, 0, 0
    for step in range(1, min(job.steps, SAMPLED_STEPS) + 1):
        shown = [
            [item.digest for item in record.media] for record in job.records.take(job.order.records(step))
        ]
        records += len(shown)
        company += sum(size**2 for size in Counter(images[0] for images in shown).values())
        prefixes += len({tuple(images[: end + 1]) for images in shown for end in range(len(images))})
    return {"group": company / records, "images_per_record": prefixes / records}


def measure_progress(plan: Plan) -> None:
    """Write Stage 1's curve beside its results. The last checkpoint is the final model."""
    assert plan.evaluate
    folder = RunFolder((plan.run / "sft" / TRAINING).resolve())
    job = prepare(load_recipe(folder.path / "recipe.yaml"))
    seconds = [line["seconds"] for line in read_whole_lines(folder.path / "metrics.jsonl")]
    evaluation = (plan.run / "sft" / "eval").resolve()
    points = []
    for step in folder.saved_steps():
        if step == job.steps:
            score = json.loads((evaluation / "records" / "score.json").read_bytes())
        else:
            model = folder.path / f"model-{step}"
            if not model.exists():
                state = torch.load(
                    folder.checkpoint(step) / "state.pt", map_location="cpu", weights_only=True
                )
                export(job, Path(job.recipe.model), state["weights"], model)
            limit = plan.evaluate.max_new_tokens
            out = evaluation.with_name(f"{evaluation.name}-step-{step}")
            score = evaluate(model, plan.evaluate.benchmarks, out, max_new_tokens=limit)["records"]
        records = sum(len(job.order.records(earlier)) for earlier in range(1, step + 1))
        points.append({"records": records, "seconds": sum(seconds[:step]), "accuracy": score["accuracy"]})
    write_json(plan.run / PROGRESS, {"points": points, **_sharing(job)})
