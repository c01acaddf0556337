"""From a benchmark's items and a model's responses to a score."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.benchmarks import Benchmark, find_benchmark
from mvstride.evaluation.intervals import QuestionScore, accuracy, mean_score
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.scoring.predictions import pair, read_predictions
from mvstride.evaluation.scoring.validity import marked
from mvstride.evaluation.sources import BenchmarkSource, Marks
from mvstride.evaluation.variants import ORDER_SUFFIX, in_every_order
from mvstride.inference.journal import FORMAT
from mvstride.records.answers import is_unfinished


@dataclass(frozen=True)
class Score:
    summary: dict[str, Any]
    """What `score.json` and `score --json` hold."""
    outcomes: list[QuestionScore]
    verdicts: list[Verdict]


def load_items(
    benchmark: Benchmark,
    location: Path | None,
    *,
    images: bool = True,
    image_root: Path | None = None,
    marks: Marks = "text",
) -> list[Item]:
    """The benchmark's items from a local copy, or from the hub. An error names the row that caused it.

    With `images`, every image and video is looked for, but none is decoded.
    """
    source = BenchmarkSource(benchmark.layout, location, images=images, image_root=image_root, marks=marks)
    try:
        items = list(benchmark.read(source))
    except KeyError as error:
        where = source.where or source.files[0]
        raise UserError(f"{where}: it has no {error}; is this a {benchmark.name} file?") from error
    except (TypeError, ValueError, AttributeError, IndexError, ZeroDivisionError) as error:
        where, reader = source.where or source.files[0], benchmark.file or benchmark.name
        raise UserError(f"{where}: it is not in {reader}'s layout ({error})") from error
    except UserError as error:
        raise UserError(f"{source.where}: {error}" if source.where else str(error)) from None
    if not all(isinstance(item, Item) for item in items):
        raise UserError(f"{benchmark.file}: its `read` must yield Items, as `multiple_choice` makes them")
    if twice := [id for id, count in Counter(item.id for item in items).items() if count > 1]:
        raise UserError(f"{benchmark.name} has two questions with the id {twice[0]!r}; use source.id(...)")
    if not items:
        raise UserError(f"{source.files[0]} holds no questions")
    return items


def _figure(outcomes: Sequence[QuestionScore]) -> dict[str, Any]:
    estimate = accuracy(outcomes)
    return {"accuracy": estimate.value, "interval": [estimate.low, estimate.high], "count": estimate.count}


def _chance(outcomes: Sequence[QuestionScore], items: Mapping[str, Item]) -> float | None:
    """The expected score of picking one option at random, and keeping to it in every order."""
    if not all(outcome.id in items and items[outcome.id].options for outcome in outcomes):
        return None
    return mean_score(outcomes, [1 / len(items[outcome.id].options) for outcome in outcomes])


def _natural(name: str) -> list[Any]:
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d{1,9})", name))]


def by_tag(
    outcomes: Sequence[QuestionScore], *, weighted: bool = False
) -> dict[str, dict[str, list[QuestionScore]]]:
    """facet -> name -> its outcomes. Unless `weighted`, a category's questions weigh the same."""
    facets: dict[str, dict[str, list[QuestionScore]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        counted = outcome if weighted or outcome.weight == 1 else replace(outcome, weight=1.0)
        for facet, name in outcome.tags.items():
            facets[facet][name].append(counted)
    return {
        facet: {name: names[name] for name in sorted(names, key=_natural)} for facet, names in facets.items()
    }


def _refusals(predictions: Mapping[str, Mapping[str, Any]]) -> tuple[int, str]:
    """How many questions an endpoint refused, and a note that names them."""
    errors = {id: row["error"] for id, row in predictions.items() if row.get("error") and not row["response"]}
    if not errors:
        return 0, ""
    named = ", ".join(list(errors)[:10]) + ", ..." * (len(errors) > 10)
    first = str(next(iter(errors.values())))[:300]
    return len(
        errors
    ), f"the endpoint refused {len(errors)} of the questions, which count as wrong: {named} ({first})"


def score(benchmark: Benchmark, items: Sequence[Item], predictions: Mapping[str, Mapping[str, Any]]) -> Score:
    """A question with no prediction, or with one that commits to no answer, is wrong."""
    verdicts, cut_off = [], 0
    for item in items:
        row = predictions.get(item.id, {"response": ""})
        response, finished = row["response"], row.get("finished")
        verdicts.append(benchmark.grader(item, response, finished is not False))
        # A file from elsewhere may not say so, but a reply that ends inside its reasoning was cut off.
        cut_off += finished is False or (finished is None and is_unfinished(response))
    measures = {
        name: found for name, found in benchmark.rule(verdicts).items() if any(o.weight for o in found)
    }
    if (outcomes := measures.pop("accuracy", None)) is None:
        raise UserError(f"none of these questions counts towards {benchmark.name}'s score")
    by_id = {item.id: item for item in items}
    breakdowns = {
        facet: {name: _figure(found) | {"chance": _chance(found, by_id)} for name, found in names.items()}
        for facet, names in by_tag(outcomes, weighted=benchmark.weighted_categories).items()
    }
    given = [verdict for verdict in verdicts if verdict.item.id in predictions]
    missing = len(items) - len(given)
    failed, refusals = _refusals(predictions)
    notes = [
        benchmark.caveat(items),
        refusals,
        missing and f"{missing} of {len(items)} predictions are missing, and count as wrong",
    ]
    summary = {
        "format": FORMAT,
        "benchmark": benchmark.name,
        "metric": benchmark.metric,
        **_figure(outcomes),
        "chance": _chance(outcomes, by_id),
        "unparsed": sum(verdict.right is None for verdict in given) / len(items),
        "cut_off": cut_off / len(items),
        "failed": failed / len(items),
        "missing": missing,
        "categories": {
            name: figure["accuracy"] for name, figure in next(iter(breakdowns.values()), {}).items()
        },
        "measures": {name: _figure(found) for name, found in measures.items()},
        "breakdowns": breakdowns,
        "notes": [note for note in notes if note],
    }
    return Score(marked(summary), outcomes, verdicts)


def score_file(name: str, data: Path | None, predictions_file: Path) -> Score:
    """Score predictions made anywhere. Ids such as `7#1` are the option orders of `eval --circular`."""
    benchmark = find_benchmark(name)
    rows = read_predictions(predictions_file)
    items = load_items(benchmark, data, images=False)
    if any(map(ORDER_SUFFIX.search, {str(row.get("id")) for row in rows} - {item.id for item in items})):
        items = in_every_order(items)
    ids = [item.id for item in items]
    pairing = pair(
        predictions_file,
        rows,
        ids,
        lambda: list(BenchmarkSource(benchmark.layout, data, images=False).rows()),
    )
    result = score(benchmark, items, dict(zip(pairing.ids, rows, strict=True)))
    result.summary["notes"] += [pairing.note] * bool(pairing.note)
    return result
