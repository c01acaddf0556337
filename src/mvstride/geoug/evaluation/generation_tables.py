"""What `mvstride geoug score` prints."""

from collections.abc import Iterator
from typing import Any

from mvstride.evaluation.tables import Table
from mvstride.geoug.evaluation.depth_metrics import ALIGNMENTS


def _mean(figure: dict[str, Any], factor: float, digits: int) -> str:
    mean, low, high = (f"{factor * value:.{digits}f}" for value in (figure["mean"], *figure["interval"]))
    return f"{mean} ({low} to {high})"


def _change(figure: dict[str, Any], factor: float, digits: int) -> str:
    if "change" not in figure:
        return ""
    low, high = figure["change_interval"]
    texts = (f"{factor * value:+.{digits}f}" for value in (figure["change"], low, high))
    return "{} ({} to {})".format(*texts) + " *" * (low > 0 or high < 0)


def generation_tables(summary: dict[str, Any]) -> Iterator[Table]:
    for task, found in summary["tasks"].items():
        if task == "depth":
            header = ["", "AbsRel, %", "worse by", "delta-1, %"]
            rows = [
                [
                    f"{name}, {how}",
                    _mean(figures[f"abs_rel, {how}"], 100, 1),
                    _change(figures[f"abs_rel, {how}"], 100, 1),
                    _mean(figures[f"delta_1, {how}"], 100, 1),
                ]
                for name, figures in found["conditions"].items()
                for how in ALIGNMENTS
            ]
        else:
            header = ["", "MSE x 1000", "worse by", "PSNR, dB"]
            rows = [
                [
                    name,
                    _mean(figures["mse"], 1000, 1),
                    _change(figures["mse"], 1000, 1),
                    _mean(figures["psnr"], 1, 1),
                ]
                for name, figures in found["conditions"].items()
            ]
        notes = ["95% intervals over scenes. Differences are paired; * marks one that excludes zero."]
        if found["scenes"] < 2:
            notes.append("All records are about one scene: the controls that need another are left out.")
        if summary["skipped"]:
            notes.append(
                f"This model cannot draw, so these tasks were skipped: {', '.join(summary['skipped'])}."
            )
        yield Table(f"{task}: {found['count']:,} records of {found['scenes']:,} scenes", header, rows, notes)
