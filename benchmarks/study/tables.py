"""The study's tables. Figures are percentages or points, and means over the seeds that finished."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev

from scipy.special import stdtrit

from benchmarks.study.results import Model, Results
from mvstride.evaluation.intervals import Estimate, accuracy, difference

Rows = list[list[str]]
"""The header, then the rows."""

LEVELS = {"1": "I", "2": "II", "3": "III"}
STAGES = {"sft": "Stage 1", "cold_start": "Stage 2", "grpo": "Stage 3"}
SFT, COLD_START, GRPO = (("full", stage) for stage in STAGES)
CHECKED = "summary_checked", "cold_start"
MODELS: dict[Model, str] = {
    SFT: "Stage 1",
    COLD_START: "Stages 1 and 2",
    GRPO: "All three stages",
    ("grounding", "grpo"): "All three, with the grounding reward",
    ("summary", "cold_start"): "Stages 1 and 2, on summary chains",
    CHECKED: "Stages 1 and 2, on summaries that check the options",
    ("landmarks", "cold_start"): "Stages 1 and 2, on chains from landmarks",
    ("pooled", "sft"): "Pooled SFT",
    ("level3_alone", "cold_start"): "Stages 1 and 2, on Level III alone",
    ("smolvlm_derived", "cold_start"): "SmolVLM, on derived chains",
    ("smolvlm_summary", "cold_start"): "SmolVLM, on summary chains",
}
# A model, and the one that it is set against.
COMPARISONS: dict[str, tuple[Model, Model]] = {
    "Three stages against pooled SFT": (GRPO, ("pooled", "sft")),
    "All levels against Level III alone": (COLD_START, ("level3_alone", "cold_start")),
    "Chains from the camera's motion against summaries": (COLD_START, ("summary", "cold_start")),
    "Chains from the camera's motion against summaries that check the options": (COLD_START, CHECKED),
    "Chains from landmarks against summaries that check the options": (("landmarks", "cold_start"), CHECKED),
    "Stage 2 against Stage 1": (COLD_START, SFT),
    "Stage 3 against Stage 2": (GRPO, COLD_START),
    "With the grounding reward against without": (("grounding", "grpo"), GRPO),
}
CHAIN_MEASURES = ("stated quantities that are true", "chains with only true quantities")
SHUFFLED, BEFORE_GROUPS = ("group_1", "sft"), ("before_groups", "base")


def _signed(estimate: Estimate) -> str:
    return f"{100 * estimate.value:+.1f} ({100 * estimate.low:+.1f} to {100 * estimate.high:+.1f})"


def _each(values: Sequence[float], sign: str = "") -> str:
    return ", ".join(f"{100 * value:{sign}.1f}" for value in values)


def over_seeds(values: Sequence[float]) -> str:
    """The mean, with Student's interval if there are several."""
    mean, count = fmean(values), len(values)
    if count == 1:
        return f"{100 * mean:+.1f}"
    half = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    return _signed(Estimate(mean, mean - half, mean + half, count))


def by_seed(
    results: Results, model: Model, seeds: Sequence[int], views: str = "all", **tags: str
) -> list[float]:
    return [accuracy(results.outcomes(model, [seed], views, **tags)).value for seed in seeds]


def _mean(results: Results, model: Model, seeds: Sequence[int], views: str = "all", **tags: str) -> str:
    if any(results.score(model, seed, views)["cut_off"] > 0.5 for seed in seeds):
        return "cut off"
    asked = results.outcomes(model, seeds, views, **tags)
    return _each([accuracy(asked).value]) if asked else ""


def _changes(results: Results, model: Model, baseline: Model, **tags: str) -> list[float]:
    seeds = results.seeds(model, baseline)
    after, before = (by_seed(results, each, seeds, **tags) for each in (model, baseline))
    return [own - other for own, other in zip(after, before, strict=True)]


def _gain(results: Results, model: Model, seeds: Sequence[int], **tags: str) -> str:
    return _signed(difference(*(results.outcomes(model, seeds, views, **tags) for views in ("other", "all"))))


def models(results: Results) -> Rows:
    rows = [["Training", "Level I", "Level II", "Level III", "Each seed", "Another room's images", "Gain"]]
    for model, label in MODELS.items():
        if model[0].startswith("smolvlm") or not (seeds := results.seeds(model, views="other")):
            continue
        levels = [_mean(results, model, seeds, level=level) for level in LEVELS]
        control = _mean(results, model, seeds, "other", level="3"), _gain(results, model, seeds, level="3")
        rows.append([label, *levels, _each(by_seed(results, model, seeds, level="3")), *control])
    return rows


def types(results: Results) -> Rows:
    shown = [model for model in (SFT, COLD_START, GRPO) if results.seeds(model, views="other")]
    stages = [STAGES[stage] for _, stage in shown]
    rows = [["Level", "Type", "Questions", *stages, "Another room's images", "Gain"]]
    seeds = results.seeds(*shown, views="other")
    for level, task in results.tasks(shown[-1]) if shown else ():
        count = len(results.outcomes(shown[-1], seeds[:1], task=task))
        own = [_mean(results, model, seeds, task=task) for model in shown]
        control = (
            _mean(results, shown[-1], seeds, "other", task=task),
            _gain(results, shown[-1], seeds, task=task),
        )
        rows.append([LEVELS[level], f"`{task}`", f"{count:,}", *own, *control])
    return rows


def comparisons(results: Results) -> Rows:
    rows = [["Level III", "Each seed", "Mean, with its interval over seeds"]]
    for label, pair in COMPARISONS.items():
        if changes := _changes(results, *pair, level="3"):
            rows.append([label, _each(changes, "+"), over_seeds(changes)])
    return rows


def _measure(results: Results, model: Model, seeds: Sequence[int], name: str) -> str:
    found = [results.score(model, seed)["measures"].get(name) for seed in seeds]
    return _each([figure["accuracy"] for figure in found]) if all(found) else "no chains"


def grounding(results: Results) -> Rows:
    rows = [["Training", *(f"{name.capitalize()}, each seed" for name in CHAIN_MEASURES)]]
    for model in (COLD_START, GRPO, ("grounding", "grpo")):
        if seeds := results.seeds(model):
            rows.append([MODELS[model], *(_measure(results, model, seeds, name) for name in CHAIN_MEASURES)])
    return rows


def groups(results: Results) -> Rows:
    sharing = ["`group_size`", "Mean size of a record's group", "Images computed for a record"]
    rows = [[*sharing, "Accuracy", "Minus a shuffle, each seed", "Mean, with its interval over seeds"]]
    if seeds := results.seeds(BEFORE_GROUPS, SHUFFLED):
        rows.append(["Before these steps", "", "", _mean(results, BEFORE_GROUPS, seeds), "", ""])
    for variant, found in sorted(results.sharing.items(), key=lambda item: item[1]["group_size"]):
        model = variant, "sft"
        if variant.startswith("group_") and (seeds := results.seeds(model, SHUFFLED)):
            changes = _changes(results, model, SHUFFLED)
            cost = ["", ""] if model == SHUFFLED else [_each(changes, "+"), over_seeds(changes)]
            shared = str(found["group_size"]), f"{found['group']:.1f}", f"{found['images']:.2f}"
            rows.append([*shared, _mean(results, model, seeds), *cost])
    return rows


def smolvlm(results: Results) -> Rows:
    rows = [
        ["Training", "Level III", "Another room's images", "Gain", "No one option chosen", "Minus summary"]
    ]
    derived, summary = (model for model in MODELS if model[0].startswith("smolvlm"))
    for model in (derived, summary) if (seeds := results.seeds(derived, summary, views="other")) else ():
        scores = [_mean(results, model, seeds, views) for views in ("all", "other")]
        unparsed = _each([fmean(results.score(model, seed)["unparsed"] for seed in seeds)])
        change = _signed(difference(results.outcomes(summary, seeds), results.outcomes(model, seeds)))
        rows.append(
            [MODELS[model], *scores, _gain(results, model, seeds), unparsed, change * (model == derived)]
        )
    return rows


TABLES: dict[str, Callable[[Results], Rows]] = {
    make.__name__: make for make in (models, types, comparisons, grounding, groups, smolvlm)
}


def markdown(rows: Rows) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    lines.insert(1, "|---" * len(rows[0]) + "|")
    return "\n".join(lines)


def tables(results: Results) -> dict[str, str]:
    """Those that have a row, as Markdown."""
    return {name: markdown(rows) for name, make in TABLES.items() if len(rows := make(results)) > 1}
