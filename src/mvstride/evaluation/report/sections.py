"""The sections that extensions add to a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mvstride import extensions
from mvstride.evaluation.report.runs import Run
from mvstride.evaluation.tables import Table


@dataclass(frozen=True)
class Section:
    name: str
    """Its anchor on the page. Its plot is the file `<name>.svg`."""
    table: Table
    caption: str
    """What the plot shows."""
    files: Callable[[], dict[str, str]]
    """Makes the plot and any CSV files, by file name. It is not called where only the table is printed."""


def extension_sections(runs: Sequence[Run]) -> list[Section]:
    """An extension is imported only if one of the scores has the key under which it is registered."""
    stages = [stage for run in runs for stage in run.stages]
    keys = {
        key
        for stage in stages
        for result in (stage.results | stage.controls).values()
        for key in result.score
    }
    called_for = [key for key in extensions.names("report_sections") if key in keys]
    return [section for key in called_for for section in extensions.load("report_sections", key)(runs)]
