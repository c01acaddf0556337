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


@dataclass(frozen=True)
class ModelResult:
    """One model with one depth provider: a column of the table, and a colour in the plot."""

    label: str
    run: Run
    stage: StageResults
    modes: dict[str, StoredScore]

    @cached_property
    def gate(self) -> GateFigures:
        return GateFigures({mode: result.decisions for mode, result in self.modes.items()})

    @property
    def depth(self) -> str:
        return next((result.score["depth"] for result in self.modes.values() if "depth" in result.score), "")


@dataclass(frozen=True)
class GateComparison:
    """All who were asked one set of gated questions."""

    test: str
    entrants: list[ModelResult]

    @property
    def measure(self) -> str:
        return "circular accuracy" if self.entrants[0].gate.is_circular else "accuracy"


def _makers(result: StoredScore) -> dict[str, Any]:
    """What a result's replies came from: `never` has no depth, and `readout` no model."""
    made = result.provenance.settings | result.provenance.content
    found = {"model": digest([made.get(key) for key in ("model", "max_image_tokens", "precision")])}
    found = {} if result.score["mode"] == "readout" else found
    return found | ({"depth": digest([made["depth"], made["geometry"]])} if "depth" in made else {})


def _joined(entrants: Sequence[ModelResult]) -> list[ModelResult]:
    """Modes that were evaluated into separate folders come together, and what runs share is shown once."""
    everything = [result for entrant in entrants for result in entrant.modes.values()]
    contents = []
    for entrant in entrants:
        makers = {pair for result in entrant.modes.values() for pair in _makers(result).items()}
        for result in everything:
            if makers.issuperset(_makers(result).items()):
                entrant.modes.setdefault(result.score["mode"], result)
        contents.append({(mode, *_makers(result).items()) for mode, result in entrant.modes.items()})
    return [
        entrant
        for index, (entrant, own) in enumerate(zip(entrants, contents, strict=True))
        if own not in contents[:index] and not any(own < other for other in contents)
    ]


def contests(runs: Sequence[Run]) -> list[GateComparison]:
    """One for each set of questions on which something generated depth. Invalid scores take no part."""
    found: dict[str, tuple[str, dict[str, ModelResult]]] = {}
    for run in runs:
        for stage in run.stages:
            label = stage.name if len(runs) == 1 or stage.name == run.name else f"{run.name}: {stage.name}"
            for test, result in (stage.results | stage.controls).items():
                if "gated" in result.score and result.score["views"] == "all" and not result.score["invalid"]:
                    _, entrants = found.setdefault(result.score["gated"], (test.partition("+")[0], {}))
                    entrant = entrants.setdefault(label, ModelResult(label, run, stage, {}))
                    entrant.modes[result.score["mode"]] = result
    joined = [GateComparison(test, _joined(list(entrants.values()))) for test, entrants in found.values()]
    return [contest for contest in joined if any(entrant.depth for entrant in contest.entrants)]


def _cell(name: str, figure: Estimate | None) -> str:
    if figure is None:
        return "-"
    if name == "AUC":
        return f"{figure.value:.2f} ({figure.low:.2f}-{figure.high:.2f})"
    if " - " in name:
        return points(figure)
    return percent({"accuracy": figure.value, "interval": (figure.low, figure.high)})


def _curve_at(rate: float, entrant: ModelResult) -> str:
    if not entrant.gate.curve:
        return "-"
    _, rates, accuracies = zip(*entrant.gate.curve, strict=True)
    return f"{100 * np.interp(rate, rates, accuracies):.1f}"


def _notes(contest: GateComparison) -> Iterator[str]:
    count = next(iter(contest.entrants[0].gate.figures.values())).count
    yield (
        f"Percent {contest.measure} on {count:,} questions, with 95% intervals over scenes. Differences are "
        "paired; * marks one that excludes zero."
    )
    if contest.measure == "accuracy":
        yield "Each question was asked in one option order; --circular asks them all."
    if any("fix rate" in name for entrant in contest.entrants for name in entrant.gate.figures):
        yield (
            "Fix rate: wrong under never, and right here. Harm rate: right under never, and wrong here. "
            "Rates count each option order."
        )
    if drafts := [entrant.label for entrant in contest.entrants if entrant.gate.never_is_draft]:
        yield f"{', '.join(drafts)}: never was not run, so the drafts stand for it."


def gate_table(contest: GateComparison) -> Table:
    entrants, rows = contest.entrants, []
    for name, label in _ROWS.items():
        found = [entrant.gate.figures.get(name) for entrant in entrants]
        if any(figure and (figure.value or "failed" not in name) for figure in found):
            rows.append([label, *(_cell(name, figure) for figure in found)])
    if any(entrant.gate.curve for entrant in entrants):
        rows += [
            [f"thresholded at rate {rate:.0%}", *(_curve_at(rate, entrant) for entrant in entrants)]
            for rate in RATES
        ]
    rows.append(["depth", *(entrant.depth or "-" for entrant in entrants)])
    header = ["", *(entrant.label for entrant in entrants)]
    return Table(f"Generating depth: {contest.test}", header, rows, list(_notes(contest)))


def _entries(found: Sequence[GateComparison]) -> Iterator[tuple[list[str], GateFigures]]:
    for contest in found:
        for entrant in contest.entrants:
            yield (
                [entrant.run.name, entrant.stage.name, contest.test, entrant.depth, contest.measure],
                entrant.gate,
            )


def figure_rows(found: Sequence[GateComparison]) -> Iterator[list[Any]]:
    for who, gate in _entries(found):
        for name in filter(gate.figures.__contains__, _ROWS):
            figure = gate.figures[name]
            yield [*who, name, figure.value, figure.low, figure.high, figure.count]


def curve_rows(found: Sequence[GateComparison]) -> Iterator[list[Any]]:
    for who, gate in _entries(found):
        yield from ([*who, *point] for point in gate.curve)
