"""The study's two pictures."""

from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from benchmarks.study.results import Results
from benchmarks.study.tables import LEVELS, STAGES, VIEWS
from mvstride.evaluation.intervals import accuracy


def _save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("Accuracy on unseen rooms, %", fontsize="medium")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(64).save(path, optimize=True)


def plot_stages(results: Results, path: Path) -> None:
    figure = Figure(figsize=(9.5, 3.2), layout="constrained")
    for axes, (level, numeral) in zip(figure.subplots(1, 3, sharey=True), LEVELS.items(), strict=True):
        for number, (views, label) in enumerate(VIEWS.items()):
            found = [accuracy(results.outcomes("full", stage, views, level=level)) for stage in STAGES]
            spans = [[100 * (e.value - e.low) for e in found], [100 * (e.high - e.value) for e in found]]
            places = [place + 0.07 * (number - 1.5) for place in range(len(STAGES))]
            axes.errorbar(
                places, [100 * e.value for e in found], spans, marker="os^D"[number], ms=4, label=label
            )
        axes.set_xticks(range(len(STAGES)), STAGES.values())
        axes.set_title(f"Level {numeral}")
    _save(figure, path)


def plot_groups(results: Results, path: Path) -> None:
    """A row for each batch size. Lines are means, and dots single seeds."""
    batches = results.groups()
    figure = Figure(figsize=(8, 2.9 * len(batches)), layout="constrained")
    costs = {"records": "Records trained on", "seconds": "Seconds of training"}
    grid = figure.subplots(len(batches), 2, sharey=True, squeeze=False)
    for row, (batch, groups) in zip(grid, batches.items(), strict=True):
        for axes, (cost, label) in zip(row, costs.items(), strict=True):
            for size, variant in groups.items():
                means = [100 * value for value in results.curve(variant, "accuracy")]
                [line] = axes.plot(results.curve(variant, cost), means, label=f"group_size {size}")
                points = [point for seed in results.progress[variant] for point in seed["points"]]
                dots = [point[cost] for point in points], [100 * point["accuracy"] for point in points]
                axes.scatter(*dots, s=8, color=line.get_color())
            axes.set_xlabel(f"{label}, at a batch of {batch}")
    _save(figure, path)


def write_plots(results: Results, folder: Path) -> None:
    if results.has("full", "grpo"):
        plot_stages(results, folder / "study-stages.png")
    if results.progress:
        plot_groups(results, folder / "study-groups.png")
