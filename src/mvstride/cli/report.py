"""`mvstride report`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def report(
    runs: Annotated[
        list[Path],
        typer.Argument(
            help="Folders of pipelines, stages or evaluations. LABEL=FOLDER names one, and folders with the "
            "same label are seeds of one method."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(help="By default, report/ or comparison/ in the first run.")
    ] = None,
) -> None:
    """Write the results table as Markdown, CSV, LaTeX and a page. Runs are compared with the first."""
    from mvstride.evaluation.report import write_report
    from mvstride.evaluation.tables import print_tables
    from mvstride.terminal import printable

    written = write_report(runs, out)
    print_tables(written.tables)
    print(f"Wrote {printable(str(written.page))}, with Markdown, CSV and LaTeX beside it")
