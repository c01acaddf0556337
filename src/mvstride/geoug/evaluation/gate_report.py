"""The report on gated modes: which results belong together, and their table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mvstride.evaluation.intervals import Estimate
from mvstride.evaluation.report.runs import Run, StageResults, StoredScore
from mvstride.evaluation.tables import INDENT, Table, percent, points
from mvstride.geoug.evaluation.gate_figures import GateFigures
from mvstride.geoug.evaluation.modes import DECISIONS
from mvstride.inference.journal import read_whole_lines
from mvstride.provenance import digest

RATES = (0.25, 0.5, 0.75)
"""Where the table reads the thresholded curve."""

# A figure, and the label of its row.
_ROWS = {
    "never": "never",
    "always": "always",
    "always: fix rate": f"{INDENT}fix rate",
    "always: harm rate": f"{INDENT}harm rate",
    "always: failed calls": f"{INDENT}failed calls",
    "adaptive": "adaptive",
    "adaptive: generation rate": f"{INDENT}generation rate",
    "adaptive: fix rate": f"{INDENT}fix rate",
    "adaptive: harm rate": f"{INDENT}harm rate",
    "adaptive: failed calls": f"{INDENT}failed calls",
    "random gate": "random gate, same rate",
    "oracle": "oracle",
    "oracle: generation rate": f"{INDENT}generation rate",
    "readout": "readout",
    "readout: failed calls": f"{INDENT}failed calls",
    "always - never": "always - never",
    "adaptive - random gate": "adaptive - random gate",
    "AUC": "AUC for wrong drafts",
}


def _decisions(result: StoredScore) -> dict[str, dict[str, Any]]:
    return {row["id"]: row for row in read_whole_lines(result.folder / DECISIONS)}


@dataclass(frozen=True)
class ModelResult:
    """One model with one depth provider: a column of the table, and a colour in the plot."""

    label: str
    run: Run
    stage: StageResults
    modes: dict[str, StoredScore]

    @cached_property
    def gate(self) -> GateFigures:
        return GateFigures({mode: _decisions(result) for mode, result in self.modes.items()})

    @property
    def depth(self) -> str:
        return next((result.score["depth"] for result in self.modes.values() if "depth" in result.score), "")


@dataclass(frozen=True)
class GateComparison:
    """The results of all models on one set of gated questions."""

    test: str
    models: list[ModelResult]

    @property
    def measure(self) -> str:
        return "circular accuracy" if self.models[0].gate.is_circular else "accuracy"


def _origin(result: StoredScore) -> dict[str, Any]:
    """What a result's replies came from: `never` has no depth, and `readout` no model."""
    made = result.provenance.settings | result.provenance.content
    found = {"model": digest([made.get(key) for key in ("model", "max_image_tokens", "precision")])}
    found = {} if result.score["mode"] == "readout" else found
    return found | ({"depth": digest([made["depth"], made["geometry"]])} if "depth" in made else {})


def _joined(models: Sequence[ModelResult]) -> list[ModelResult]:
    """Modes that were evaluated into separate folders come together, and what runs share is shown once."""
    everything = [result for model in models for result in model.modes.values()]
    contents = []
    for model in models:
        makers = {pair for result in model.modes.values() for pair in _origin(result).items()}
        for result in everything:
            if makers.issuperset(_origin(result).items()):
                model.modes.setdefault(result.score["mode"], result)
        contents.append({(mode, *_origin(result).items()) for mode, result in model.modes.items()})
    return [
        model
        for index, (model, own) in enumerate(zip(models, contents, strict=True))
        if own not in contents[:index] and not any(own < other for other in contents)
    ]


def gate_comparisons(runs: Sequence[Run]) -> list[GateComparison]:
    """One for each set of questions on which something generated depth. Invalid scores take no part."""
    found: dict[str, tuple[str, dict[str, ModelResult]]] = {}
    for run in runs:
        for stage in run.stages:
            label = stage.name if len(runs) == 1 or stage.name == run.name else f"{run.name}: {stage.name}"
            for test, result in (stage.results | stage.controls).items():
                if "gated" in result.score and result.score["views"] == "all" and not result.score["invalid"]:
                    _, models = found.setdefault(result.score["gated"], (test.partition("+")[0], {}))
                    model = models.setdefault(label, ModelResult(label, run, stage, {}))
                    model.modes[result.score["mode"]] = result
    joined = [GateComparison(test, _joined(list(models.values()))) for test, models in found.values()]
    return [comparison for comparison in joined if any(model.depth for model in comparison.models)]


def _cell(name: str, figure: Estimate | None) -> str:
    if figure is None:
        return "-"
    if name == "AUC":
        return f"{figure.value:.2f} ({figure.low:.2f}-{figure.high:.2f})"
    if " - " in name:
        return points(figure)
    return percent({"accuracy": figure.value, "interval": (figure.low, figure.high)})


def _curve_at(rate: float, model: ModelResult) -> str:
    if not model.gate.curve:
        return "-"
    _, rates, accuracies = zip(*model.gate.curve, strict=True)
    return f"{100 * np.interp(rate, rates, accuracies):.1f}"


def _notes(comparison: GateComparison) -> Iterator[str]:
    count = next(iter(comparison.models[0].gate.figures.values())).count
    yield (
        f"Percent {comparison.measure} on {count:,} questions, with 95% intervals over scenes. "
        "Differences are paired; * marks one that excludes zero."
    )
    if comparison.measure == "accuracy":
        yield "Each question was asked in one option order; --circular asks them all."
    if any("fix rate" in name for model in comparison.models for name in model.gate.figures):
        yield (
            "Fix rate: wrong under never, and right here. Harm rate: right under never, and wrong here. "
            "Rates count each option order."
        )
    if drafts := [model.label for model in comparison.models if model.gate.never_is_draft]:
        yield f"{', '.join(drafts)}: never was not run, so the drafts stand for it."


def gate_table(comparison: GateComparison) -> Table:
    models, rows = comparison.models, []
    for name, label in _ROWS.items():
        found = [model.gate.figures.get(name) for model in models]
        if any(figure and (figure.value or "failed" not in name) for figure in found):
            rows.append([label, *(_cell(name, figure) for figure in found)])
    if any(model.gate.curve for model in models):
        rows += [
            [f"thresholded at rate {rate:.0%}", *(_curve_at(rate, model) for model in models)]
            for rate in RATES
        ]
    rows.append(["depth", *(model.depth or "-" for model in models)])
    header = ["", *(model.label for model in models)]
    return Table(f"Generating depth: {comparison.test}", header, rows, list(_notes(comparison)))


def _entries(found: Sequence[GateComparison]) -> Iterator[tuple[list[str], GateFigures]]:
    for comparison in found:
        for model in comparison.models:
            yield (
                [model.run.name, model.stage.name, comparison.test, model.depth, comparison.measure],
                model.gate,
            )


def figure_rows(found: Sequence[GateComparison]) -> Iterator[list[Any]]:
    for who, gate in _entries(found):
        for name in filter(gate.figures.__contains__, _ROWS):
            figure = gate.figures[name]
            yield [*who, name, figure.value, figure.low, figure.high, figure.count]


def curve_rows(found: Sequence[GateComparison]) -> Iterator[list[Any]]:
    for who, gate in _entries(found):
        yield from ([*who, *point] for point in gate.curve)
