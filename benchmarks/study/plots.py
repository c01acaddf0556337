"""The study's picture: each Level III type after each stage, beside the control."""

from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from PIL import Image

from benchmarks.study.results import Results
from benchmarks.study.tables import COLD_START, GRPO, SFT, STAGES, by_seed


def write_plots(results: Results, folder: Path) -> None:
    """Bars are means, and dots single seeds."""
    if not (seeds := results.seeds(SFT, COLD_START, GRPO, views="other")):
        return
    tasks = [task for level, task in results.tasks(GRPO) if level == "3"]
    bars = [(label, ("full", stage), "all") for stage, label in STAGES.items()]
    bars.append(("Stage 3, another room's images", GRPO, "other"))
    figure = Figure(figsize=(9.5, 3.4), layout="constrained")
    axes = figure.subplots()
    colours = "#b3cde3", "#6497c4", "#1f5a94", "#c8c8c8"
    for number, ((label, model, views), colour) in enumerate(zip(bars, colours, strict=True)):
        found = [[100 * value for value in by_seed(results, model, seeds, views, task=t)] for t in tasks]
        places = [place + 0.2 * (number - 1.5) for place in range(len(tasks))]
        axes.bar(places, list(map(fmean, found)), 0.19, label=label, color=colour)
        axes.plot(places, found, ".", color="black", markersize=3)
    axes.set_xticks(range(len(tasks)), tasks, fontsize="small")
    axes.set(ylabel="Accuracy on unseen rooms, %", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path := folder / "study-types.png", dpi=100)
    Image.open(path).convert("RGB").quantize(64).save(path, optimize=True)
