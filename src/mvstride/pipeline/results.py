"""What a run prints: accuracy after each stage, and the report at its end."""

from mvstride.evaluation.report import write_report
from mvstride.evaluation.report.runs import find_runs
from mvstride.evaluation.report.sections import extension_sections
from mvstride.evaluation.tables import INDENT, Table, percent, print_tables
from mvstride.pipeline.plan import Plan, Point
from mvstride.terminal import printable

VIEWS = {"all": "own images", "one": "one image", "none": "no image", "other": "another scene's images"}


def print_accuracy(plan: Plan, point: Point) -> None:
    """A row for each benchmark and level, with the controls beside it; then the extensions' tables."""
    [run] = find_runs([plan.run / point])
    [stage] = run.stages
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for test, result in stage.results.items():
        benchmark, score = test.partition("@")[0], result.score
        levels = score["breakdowns"].get("level", {})
        for level, figure in {"": score, **(levels if len(levels) > 1 else {})}.items():
            cells.setdefault((benchmark, level), {})[score["views"]] = percent(figure)
    shown = [views for views in VIEWS if any(views in row for row in cells.values())]
    rows = [
        [f"{INDENT}level {level}" if level else benchmark, *(row.get(views, "-") for views in shown)]
        for (benchmark, level), row in sorted(cells.items())
    ]
    title = "before training" if point == "base" else f"after {point}"
    table = Table(f"Held-out accuracy {title}, % (95% interval)", ["", *map(VIEWS.__getitem__, shown)], rows)
    print_tables([table, *(section.table for section in extension_sections([run]))])


def report(plan: Plan) -> None:
    """An ablation is set against the run that it changes, if that has results."""
    scored = [plan.baseline] if plan.baseline and any(plan.baseline.glob("*/eval/*/score.json")) else []
    written = write_report([*scored, plan.run], plan.run / "report")
    print_tables(written.tables)
    print(f"Report: {printable(str(written.page.absolute()))}", flush=True)
