"""From a benchmark's items and a model's responses to a score."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark, find_benchmark
from mvstride.evaluation.intervals import Outcome, accuracy
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.journal import FORMAT
from mvstride.evaluation.sources import Ids, Marks, Source
from mvstride.evaluation.variants import ORDER_SUFFIX, in_every_order
from mvstride.records.files import read_rows


@dataclass(frozen=True)
class Score:
    summary: dict[str, Any]
    """What `score.json` and `score --json` hold."""
    outcomes: list[Outcome]
    verdicts: list[Verdict]


def load_items(
    benchmark: Benchmark,
    location: Path | None,
    *,
    images: bool = True,
    image_root: Path | None = None,
    marks: Marks = "text",
) -> list[Item]:
    """The benchmark's items from a local copy, or from the hub. An error names the row that caused it."""
    source = Source(benchmark.layout, location, images=images, image_root=image_root, marks=marks)
    try:
        items = list(benchmark.read(source))
    except KeyError as error:
        raise UserError(f"{source.where}: it has no {error}; is this a {benchmark.name} file?") from None
    except (TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError) as error:
        raise UserError(f"{source.where}: it is not in {benchmark.name}'s layout ({error})") from None
    except UserError as error:
        is_placed = any(str(error).startswith(str(path)) for path in source.files)
        raise UserError(str(error) if is_placed else f"{source.where}: {error}") from None
    if not items:
        raise UserError(f"{source.files[0]} holds no questions")
    return items


def _figure(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    estimate = accuracy(outcomes)
    return {"accuracy": estimate.value, "interval": [estimate.low, estimate.high], "count": estimate.count}


def _natural(name: str) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d{1,9})", name))]


def by_tag(outcomes: Sequence[Outcome]) -> dict[str, dict[str, list[Outcome]]]:
    """facet -> name -> its outcomes. Within a category, every question weighs the same."""
    facets: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        for facet, name in outcome.tags.items():
            facets[facet][name].append(Outcome(outcome.id, outcome.right, 1.0, outcome.cluster))
    return {
        facet: {name: names[name] for name in sorted(names, key=_natural)} for facet, names in facets.items()
    }


def score(benchmark: Benchmark, items: Sequence[Item], predictions: Mapping[str, Mapping[str, Any]]) -> Score:
    """A question with no prediction, or with one that commits to no answer, is wrong."""
    verdicts = []
    for item in items:
        response = predictions[item.id]["response"] if item.id in predictions else ""
        verdicts.append(Verdict(item, response, benchmark.grade(item, response)))
    measures = {
        name: found for name, found in benchmark.rule(verdicts).items() if any(o.weight for o in found)
    }
    if (outcomes := measures.pop("accuracy", None)) is None:
        raise UserError(f"none of these questions counts towards {benchmark.name}'s score")
    breakdowns = {
        facet: {name: _figure(found) for name, found in names.items()}
        for facet, names in by_tag(outcomes).items()
    }
    given = [verdict for verdict in verdicts if verdict.item.id in predictions]
    missing = len(items) - len(given)
    notes = [
        benchmark.caveat(items),
        missing and f"{missing} of {len(items)} predictions are missing, and count as wrong",
    ]
    summary = {
        "format": FORMAT,
        "benchmark": benchmark.name,
        **_figure(outcomes),
        "unparsed": sum(verdict.right is None for verdict in given) / len(items),
        "cut_off": sum(predictions[v.item.id].get("finished") is False for v in given) / len(items),
        "missing": missing,
        "categories": {
            name: figure["accuracy"] for name, figure in next(iter(breakdowns.values()), {}).items()
        },
        "measures": {name: _figure(found) for name, found in measures.items()},
        "breakdowns": breakdowns,
        "notes": [note for note in notes if note],
    }
    return Score(summary, outcomes, verdicts)


def read_predictions(path: Path) -> dict[str, dict[str, Any]]:
    ids, predictions = Ids(), {}
    for line, row in read_rows(path):
        if "response" not in row or isinstance(row["response"], list | dict):
            raise UserError(f"{path}:{line}: a prediction needs an 'id' and a 'response' that is text")
        response = row["response"]
        predictions[ids(row.get("id"))] = row | {"response": "" if response is None else str(response)}
    if not predictions:
        raise UserError(f"{path} holds no predictions")
    return predictions


def score_file(name: str, data: Path | None, predictions_file: Path) -> Score:
    """Score predictions made anywhere. Ids such as `7#1` are the option orders of `eval --circular`."""
    benchmark = find_benchmark(name)
    predictions = read_predictions(predictions_file)
    items = load_items(benchmark, data, images=False)
    if any(map(ORDER_SUFFIX.search, predictions.keys() - {item.id for item in items})):
        items = in_every_order(items)
    ids = {item.id for item in items}
    if strange := [id for id in predictions if id not in ids]:
        first, _, copy = strange[0].rpartition("~")
        if first in ids and copy.isdigit():
            raise UserError(f"{predictions_file} answers id {first!r} more than once")
        raise UserError(
            f"{predictions_file}: {len(strange)} of its ids, such as {strange[0]!r}, are not in the data, "
            f"whose ids run from {items[0].id!r} to {items[-1].id!r}"
        )
    return score(benchmark, items, predictions)
