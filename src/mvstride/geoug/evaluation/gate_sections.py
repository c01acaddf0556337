"""GeoUG's sections of a report: a table and a plot for each set of gated questions, and two CSV files."""

from collections.abc import Sequence
from functools import partial

from mvstride.evaluation.report.runs import Run
from mvstride.evaluation.report.sections import Section
from mvstride.evaluation.tables import csv_text
from mvstride.geoug.evaluation.gate_plot import gate_plot
from mvstride.geoug.evaluation.gate_report import curve_rows, figure_rows, gate_comparisons, gate_table

_KEYS = ["run", "stage", "benchmark", "depth", "measure"]


def gate_sections(runs: Sequence[Run]) -> list[Section]:
    comparisons = {f"gate-{number}": found for number, found in enumerate(gate_comparisons(runs), 1)}

    def files(name: str) -> dict[str, str]:
        """Each CSV file has the rows of all sections."""
        every = list(comparisons.values())
        return {
            "gates.csv": csv_text([*_KEYS, "figure", "value", "low", "high", "count"], figure_rows(every)),
            "gate_curves.csv": csv_text([*_KEYS, "threshold", "rate", "accuracy"], curve_rows(every)),
            f"{name}.svg": gate_plot(comparisons[name]),
        }

    return [
        Section(name, gate_table(comparison), "Accuracy against generation rate", partial(files, name))
        for name, comparison in comparisons.items()
    ]
