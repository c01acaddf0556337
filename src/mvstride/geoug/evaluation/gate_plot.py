"""Accuracy against generation rate. A colour is a model, and a shape is a way to decide."""

from typing import Any

from mvstride.evaluation.report.curves import MOST_POINTS, drawn
from mvstride.geoug.evaluation.gate_figures import GateFigures
from mvstride.geoug.evaluation.gate_report import GateComparison
from mvstride.terminal import printable

_STYLES: dict[str, dict[str, Any]] = {
    "adaptive (95% interval)": {"marker": "o", "ms": 7, "ls": "", "zorder": 5},
    "never, always": {"marker": "s", "ms": 5, "ls": "", "zorder": 4},
    "probability thresholded": {"lw": 1.3},
    "random gate": {"lw": 1, "ls": "--"},
    "oracle": {"marker": "*", "ms": 10, "ls": "", "mfc": "none"},
    "readout": {"marker": "D", "ms": 6, "ls": "", "mfc": "none"},
}


def _marks(gate: GateFigures) -> dict[str, list[tuple[float, float]]]:
    """The points of each style, as (rate, accuracy)."""
    value = {name: figure.value for name, figure in gate.figures.items()}

    def at(**rates: float) -> list[tuple[float, float]]:
        return [
            (value.get(f"{name}: generation rate", rate), value[name])
            for name, rate in rates.items()
            if name in value
        ]

    ends, stride = at(never=0, always=1), max(1, len(gate.curve) // MOST_POINTS)
    curve = [(point.rate, point.accuracy) for point in gate.curve[::stride] + gate.curve[-1:]]
    found = [at(adaptive=0), ends, curve, ends if len(ends) == 2 else [], at(oracle=0), at(readout=1)]
    return {name: points for name, points in zip(_STYLES, found, strict=True) if points}


def gate_plot(comparison: GateComparison) -> str:
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch
    from matplotlib.ticker import PercentFormatter

    def draw(figure: Any) -> None:
        axes, used = figure.add_axes((0.11, 0.12, 0.56, 0.84)), set()
        for number, model in enumerate(comparison.models):
            for name, points in _marks(model.gate).items():
                axes.plot(*zip(*points, strict=True), color=f"C{number}", **_STYLES[name])
                used.add(name)
            if adaptive := model.gate.figures.get("adaptive"):
                rate = model.gate.figures["adaptive: generation rate"].value
                axes.vlines(rate, adaptive.low, adaptive.high, color=f"C{number}", lw=1)
        axes.set(xlim=(-0.03, 1.03), xlabel="generation rate", ylabel=comparison.measure)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        keys: list[tuple[Any, str]] = [
            (Line2D([], [], color="0.25", **style), name) for name, style in _STYLES.items() if name in used
        ]
        keys += [(Patch(color=f"C{n}"), printable(e.label)[-32:]) for n, e in enumerate(comparison.models)]
        figure.legend(*zip(*keys, strict=True), loc="upper left", bbox_to_anchor=(0.68, 0.97), frameon=False)

    return drawn((7.6, 4.2), draw)
