"""Score generated depth maps and views against their targets, beside controls that show what was learnt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mvstride.errors import UserError
from mvstride.evaluation.generation import digest, probed
from mvstride.evaluation.intervals import QuestionScore, mean_of
from mvstride.evaluation.items import Item, stable_hash
from mvstride.evaluation.sources import Ids
from mvstride.files import staged
from mvstride.geoug.evaluation import generation_trials as trials
from mvstride.geoug.evaluation.generation_trials import OWN, Trials
from mvstride.geoug.pictures import contact_sheet, encoded
from mvstride.geoug.providers import PredictedDepth, load_provider
from mvstride.inference.journal import FORMAT, claim, lock, write_json, write_lines
from mvstride.models.location import has_head
from mvstride.records.formats.dialects import read_records
from mvstride.records.formats.targets import refuse_unfit_target
from mvstride.records.record import Record

PICTURE_TASKS = ("view", "ego")


def _task(record: Record) -> str:
    assert record.target
    if record.target.kind == "depth":
        return "depth"
    return record.meta["task"] if record.meta.get("task") in PICTURE_TASKS else "image"


def _by_task(files: Sequence[Path], image_root: Path | None) -> dict[str, list[Record]]:
    """In a fixed random order, so that any first few are a sample."""
    ids, records, tasks = Ids(), [], defaultdict(list)
    for file in dict.fromkeys(files):
        if not file.is_file():
            raise UserError(f"{file} is not a file")
        if not (found := [record for record in read_records(file, image_root) if record.target]):
            raise UserError(f"{file} has no record with a target_image or a target_depth")
        records += [replace(record, id=ids(record.id)) for record in found]
    for record in sorted(records, key=lambda record: stable_hash("sample", record.id)):
        tasks[_task(record)].append(record)
    return dict(sorted(tasks.items()))


def _item(record: Record, task: str) -> Item:
    """Without `meta.scene`, each input image is a scene."""
    assert record.target
    try:
        refuse_unfit_target(record, record.target)
    except UserError as error:
        raise UserError(f"record {record.id}: {error}") from None
    source = str(record.meta.get("source", ""))
    scene = f"{source}/{record.meta['scene']}" if "scene" in record.meta else record.media[0].digest
    return Item(record, tags={"task": task, "source": source}, cluster=scene)


def _summary(items: Sequence[Item], found: Trials) -> dict[str, Any]:
    """Means over images within each source, then over sources. A control's `change` is from the model's."""
    sizes = Counter(item.tags["source"] for item in items)
    units = [QuestionScore(item.id, True, 1 / sizes[item.tags["source"]], item.cluster) for item in items]

    def figure(condition: str, metric: str) -> dict[str, Any]:
        values = [errors[condition][metric] for errors in found.errors]
        mean = mean_of(units, values)
        if condition == OWN:
            return {"mean": mean.value, "interval": [mean.low, mean.high]}
        change = mean_of(
            units, [value - e[OWN][metric] for value, e in zip(values, found.errors, strict=True)]
        )
        paired = {"change": change.value, "change_interval": [change.low, change.high]}
        return {"mean": mean.value, "interval": [mean.low, mean.high], **paired}

    conditions = {
        name: {metric: figure(name, metric) for metric in metrics}
        for name, metrics in found.errors[0].items()
    }
    return {"count": len(items), "scenes": len({item.cluster for item in items}), "conditions": conditions}


def score_generation(
    model: str,
    data: Path | Sequence[Path],
    out: Path,
    limit: int | None = None,
    image_root: Path | None = None,
) -> dict[str, Any]:
    """Score each task of `data`, on `limit` records of each, and write the figures and a sheet to `out`."""
    everything = _by_task([data] if isinstance(data, Path) else data, image_root)
    provider = load_provider(model)
    if not isinstance(provider, PredictedDepth):
        raise UserError(f"{model} is not a model, so it has nothing to score")
    skipped = [] if has_head(provider.folder) else [task for task in everything if task != "depth"]
    if len(skipped) == len(everything):
        raise UserError(f"{model} predicts only depth, and no record has a target_depth")
    tasks = {
        task: [_item(record, task) for record in probed(records[:limit])]
        for task, records in everything.items()
        if task not in skipped
    }
    records = [item.record for items in tasks.values() for item in items]
    targets = stable_hash(
        *((record.target.digest, record.target.scale) for record in records if record.target)
    )
    identity = {"model": provider.identity, "records": f"{digest(records)}-{targets:x}"}
    with lock(out):
        claim(out / "settings.json", identity, [out], name=model)
        summary: dict[str, Any] = {
            "format": FORMAT,
            "model": model,
            "limit": limit,
            "skipped": skipped,
            "tasks": {},
        }
        rows = []
        for task, items in tasks.items():
            if task == "depth":
                found = trials.depth_trials(provider, items)
            else:
                others = (records for name, records in everything.items() if name not in ("depth", task))
                foreign = [trials.instruction(record) for records in others for record in records]
                found = trials.picture_trials(provider.model, items, foreign)
            summary["tasks"][task] = _summary(items, found)
            rows += [
                {"id": item.id, "task": task, "cluster": item.cluster, "errors": errors}
                for item, errors in zip(items, found.errors, strict=True)
            ]
            with staged(out / f"{task}.png") as partial:
                partial.write_bytes(encoded(contact_sheet(["input", "target", "output"], found.shown)))
        write_lines(out / "errors.jsonl", rows)
        write_json(out / "score.json", summary)
    return summary
