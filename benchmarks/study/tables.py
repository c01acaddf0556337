"""The study's tables. Figures are percentages, with 95% intervals over the held-out rooms."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from benchmarks.study.results import Results, cost_to_reach
from mvstride.evaluation.intervals import Estimate, QuestionScore, accuracy, difference

Rows = list[list[str]]
"""The header, then the rows."""

LEVELS = {"1": "I", "2": "II", "3": "III"}
STAGES = {"base": "Untrained", "sft": "Stage 1", "cold_start": "Stage 2", "grpo": "Stage 3"}
VIEWS = {"all": "All views", "one": "One view", "none": "No image", "other": "Another room's"}
# Label: the model, and the one that it is set against.
ABLATIONS = {
    "All three stages": (("full", "grpo"), None),
    "Without Stage 1": (("no-sft", "grpo"), ("full", "grpo")),
    "Without Stage 2": (("no-cold-start", "grpo"), ("full", "grpo")),
    "Without Stage 3": (("full", "cold_start"), ("full", "grpo")),
    "Pooled SFT": (("pooled", "sft"), ("full", "grpo")),
    "Stage 1 on Levels I-III": (("full", "sft"), None),
    "Stage 1 on Level III alone": (("level3-alone", "sft"), ("full", "sft")),
}
REWARDS = {
    "Before GRPO": ("full", "cold_start"),
    "Correctness and format": ("full", "grpo"),
    "With grounding too": ("grounding", "grpo"),
}
CHAIN_MEASURES = ("stated quantities that are true", "chains with only true quantities")


def _interval(estimate: Estimate) -> str:
    return f"{100 * estimate.value:.1f} ({100 * estimate.low:.0f}-{100 * estimate.high:.0f})"


def _signed(estimate: Estimate) -> str:
    return f"{100 * estimate.value:+.1f} ({100 * estimate.low:+.1f} to {100 * estimate.high:+.1f})"


def _accuracy(outcomes: Sequence[QuestionScore]) -> str:
    return _interval(accuracy(outcomes))


def over_seeds(values: Sequence[float]) -> Estimate:
    """The mean, with Student's interval."""
    mean, count = fmean(values), len(values)
    half = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - half, mean + half, count)


def by_stage(results: Results, variant: str) -> Rows:
    stages = [stage for stage in STAGES if results.has(variant, stage)]
    shown = [views for views in VIEWS if all(results.has(variant, stage, views) for stage in stages)]
    # With no image the prompt is unfamiliar, and a model can fall below chance, which inflates the gain.
    control = "other" if "other" in shown else "none"
    rows = [
        ["Level", "Model", *(VIEWS[views] for views in shown), f"All views minus {VIEWS[control].lower()}"]
    ]
    for level, numeral in LEVELS.items():
        for stage in stages:
            found = {views: results.outcomes(variant, stage, views, level=level) for views in shown}
            invalid = {views for views in shown if results.is_invalid(variant, stage, views)}
            cells = ["invalid: " * (views in invalid) + _accuracy(found[views]) for views in shown]
            gain = (
                "invalid" if invalid & {"all", control} else _signed(difference(found[control], found["all"]))
            )
            rows.append([numeral, STAGES[stage], *cells, gain])
    return rows


def ablations(results: Results) -> Rows:
    levels = [f"Level {numeral}" for numeral in LEVELS.values()]
    rows = [["Training", *levels, "Level III, another room's images", "Change in Level III"]]
    for label, (model, baseline) in ABLATIONS.items():
        if results.has(*model):
            found = [results.outcomes(*model, level=level) for level in LEVELS]
            control = results.outcomes(*model, "other", level="3")
            before = results.outcomes(*baseline, level="3") if baseline else []
            change = _signed(difference(before, found[-1])) if len(before) == len(found[-1]) else ""
            rows.append([label, *map(_accuracy, [*found, control]), change])
    return rows


def _measure(scores: Sequence[dict[str, Any]], name: str) -> str:
    """Scores hold only each seed's interval, so several seeds get the widest."""
    found = [score["measures"][name] for score in scores if name in score["measures"]]
    if not found:
        return "no chains"
    ends = [end for figure in found for end in figure["interval"]]
    return _interval(Estimate(fmean(figure["accuracy"] for figure in found), min(ends), max(ends), 0))


def grounding(results: Results) -> Rows:
    rows = [["Rewards", "Level III", *map(str.capitalize, CHAIN_MEASURES)]]
    for label, model in REWARDS.items():
        if results.has(*model):
            chains = [_measure(results.scores(*model), name) for name in CHAIN_MEASURES]
            rows.append([label, _accuracy(results.outcomes(*model, level="3")), *chains])
    return rows


def group_accuracy(results: Results) -> Rows:
    sharing = ["Batch", "`group_size`", "Mean size of a record's group"]
    rows = [[*sharing, "Level I", "Level II", "All", "Each seed", "Minus `group_size` 1"]]
    for batch, groups in results.groups().items():
        seeds = {size: [s["accuracy"] for s in results.scores(name, "sft")] for size, name in groups.items()}
        for size, name in groups.items():
            changes = [own - plain for own, plain in zip(seeds[size], seeds.get(1, ()), strict=False)]
            rows.append(
                [
                    str(batch),
                    str(size),
                    f"{fmean(seed['group'] for seed in results.progress[name]):.1f}",
                    *(_accuracy(results.outcomes(name, "sft", level=level)) for level in "12"),
                    _accuracy(results.outcomes(name, "sft")),
                    ", ".join(f"{100 * value:.1f}" for value in seeds[size]),
                    _signed(over_seeds(changes)) if size > 1 and len(changes) > 1 else "",
                ]
            )
    return rows


def group_cost(results: Results) -> Rows:
    """A batch size's target is the lowest of its final accuracies, so that every group size reaches it."""
    costs = [f"{cost} to reach it" for cost in ("Seconds", "Records", "Images computed")]
    rows = [["Batch", "`group_size`", "Seconds in all", "Images computed for a record", "Target", *costs]]
    for batch, groups in results.groups().items():
        target = min(results.curve(name, "accuracy")[-1] for name in groups.values())
        for size, name in groups.items():
            curve, seconds = results.curve(name, "accuracy"), results.curve(name, "seconds")
            images = fmean(seed["images_per_record"] for seed in results.progress[name])
            time, records = (
                cost_to_reach(target, results.curve(name, key), curve) for key in ("seconds", "records")
            )
            assert time is not None and records is not None
            whole = [str(batch), str(size), f"{seconds[-1]:.0f}", f"{images:.2f}", f"{100 * target:.1f}"]
            reached = [f"{time:.0f}", f"{round(records, -2):,.0f}", f"{round(records * images, -2):,.0f}"]
            rows.append([*whole, *reached])
    return rows


def by_type(results: Results, variant: str, control: str) -> Rows:
    rows = [["Type", "Questions", VIEWS["all"], VIEWS[control], "Difference"]]
    if results.has(variant, "sft"):
        for task, figure in results.scores(variant, "sft")[0]["breakdowns"]["task"].items():
            own, other = (results.outcomes(variant, "sft", views, task=task) for views in ("all", control))
            cells = [_accuracy(own), _accuracy(other), _signed(difference(other, own))]
            rows.append([f"`{task}`", f"{figure['count']:,}", *cells])
    return rows


def probes(results: Results) -> Rows:
    inputs = ("true geometry", "pixels", "another room's pixels")
    rows = [["Which side?", *(f"Probe on {name}" for name in inputs), "The model"]]
    for task, found in results.probes.items():
        rows.append([f"`{task}`", *(_interval(Estimate(**found[name])) for name in (*inputs, "model"))])
    return rows


TABLES: dict[str, Callable[[Results], Rows]] = {
    "stages": lambda results: by_stage(results, "full"),
    "ablations": ablations,
    "grounding": grounding,
    "group-accuracy": group_accuracy,
    "group-cost": group_cost,
    "types": lambda results: by_type(results, "survey", "other"),
    "probes": probes,
    "smolvlm": lambda results: by_stage(results, "smolvlm"),
    "smolvlm-types": lambda results: by_type(results, "smolvlm", "none"),
}


def markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    return "\n".join(lines)


def tables(results: Results) -> dict[str, str]:
    """Those that have a row, as Markdown."""
    return {name: markdown(rows) for name, make in TABLES.items() if len(rows := make(results)) > 1}
