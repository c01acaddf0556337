"""Training curves, as pictures that a page can hold."""

import base64
import io
import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from mvstride.evaluation.report.runs import STAGES, Run
from mvstride.terminal import printable

Points = list[tuple[float, float]]

MOST_POINTS = 300
CHARTS = {
    "reward": "Reward",
    "loss": "Loss",
    "completion_length": "Completion length",
    "entropy": "Entropy",
    "kl": "KL from the reference",
    "all_equal_share": "Groups with equal rewards",
    "grad_norm": "Gradient norm",
    "learning_rate": "Learning rate",
}


def points(metrics: Sequence[dict[str, Any]], key: str) -> Points:
    """One metric by step, averaged in bins if there are many. A step that was logged again counts once."""
    logged = {row.get("step"): row.get(key) for row in metrics if key in row}
    found = sorted(
        (step, value)
        for step, value in logged.items()
        if isinstance(step, int) and isinstance(value, int | float) and math.isfinite(value)
    )
    width = max(1, math.ceil(len(found) / MOST_POINTS))
    bins = (found[start : start + width] for start in range(0, len(found), width))
    return [(fmean(step for step, _ in part), fmean(value for _, value in part)) for part in bins]


def drawn(size: tuple[float, float], draw: Callable[[Any], None]) -> str:
    """The SVG of a figure that `draw` fills. Users' text in it stays text."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {
        "text.parse_math": False,
        "font.size": 9,
        "svg.fonttype": "none",
        "svg.hashsalt": "mvstride",
    }
    with matplotlib.rc_context(style):
        draw(figure := Figure(figsize=size))
        figure.savefig(picture := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def as_uri(svg: str) -> str:
    """Inside an <img>, nothing in an SVG can run."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _chart(title: str, lines: dict[str, tuple[int, Points]]) -> str:
    from matplotlib.ticker import MaxNLocator

    labels = [printable(label)[-50:] for label in lines]
    columns = min(3, max(1, 54 // (6 + max(map(len, labels)))))
    below = (
        0.05 + 0.16 * math.ceil(len(labels) / columns) if any(labels) else 0
    )  # the legend's room, in inches
    height = 2.4 + below

    def draw(figure: Any) -> None:
        axes = figure.add_axes((0.16, (below + 0.45) / height, 0.8, 1.65 / height))
        handles = [
            axes.plot(
                *zip(*line, strict=True), color=f"C{colour}", lw=1.3, marker="." if len(line) < 20 else ""
            )[0]
            for colour, line in lines.values()
        ]
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if any(labels):
            figure.legend(handles, labels, loc="lower center", ncols=columns, fontsize=7.5, frameon=False)

    return as_uri(drawn((3.7, height), draw))


def _second_half(lines: dict[str, tuple[int, Points]]) -> dict[str, tuple[int, Points]]:
    """The lines' second halves, if these are flat beside the first steps' loss. Else nothing."""

    def span(these: dict[str, tuple[int, Points]]) -> float:
        values = [value for _, line in these.values() for _, value in line]
        return max(values) - min(values)

    late = {
        label: (colour, [point for point in line if point[0] >= line[-1][0] / 2])
        for label, (colour, line) in lines.items()
    }
    return late if max(len(line) for _, line in late.values()) > 2 and span(late) < span(lines) / 3 else {}


def _lines(metrics: Sequence[dict[str, Any]], key: str) -> dict[str, Points]:
    """A chart's lines for one run, by what tells them apart."""
    logged = sorted({name for row in metrics for name in row})
    parts = {name.removeprefix(f"{key}s/"): name for name in logged if name.startswith(f"{key}s/")}
    held_out = {"held out": f"eval_{key}"} if f"eval_{key}" in logged else {}
    names = {"total" if parts else "training" if held_out else "": key} | parts | held_out
    return {name: line for name, own in names.items() if (line := points(metrics, own))}


def curves(runs: Sequence[Run]) -> dict[str, dict[str, str]]:
    """stage -> chart title -> picture. Runs share a chart, and a stage that they share is drawn once."""
    sections: dict[str, dict[Any, tuple[int, Any]]] = {}
    for number, run in enumerate(runs):
        for stage in run.stages:
            if stage.metrics:
                section = sections.setdefault(stage.name if stage.name in STAGES else "training", {})
                section.setdefault(stage.folder.resolve(), (number, stage.metrics))
    pictures: dict[str, dict[str, str]] = {}
    for name in sorted(sections, key=(*STAGES, "training").index):
        for key, title in CHARTS.items():
            found = [(number, _lines(metrics, key)) for number, metrics in sections[name].values()]
            if len(found) == 1:
                charts = {title: {label: (at, line) for at, (label, line) in enumerate(found[0][1].items())}}
            else:  # A colour stands for a run, so each kind of line gets a chart of its own.
                charts = {}
                for number, lines in found:
                    for label, line in lines.items():
                        full = title if label in ("", "total", "training") else f"{title}: {printable(label)}"
                        charts.setdefault(full, {})[runs[number].name] = number, line
            if key == "loss":
                charts = {
                    each: shown
                    for full, lines in charts.items()
                    if lines
                    for each, shown in ((full, lines), (f"{full}, second half", _second_half(lines)))
                }
            pictures.setdefault(name, {}).update(
                {full: _chart(full, lines) for full, lines in charts.items() if lines}
            )
    return pictures
