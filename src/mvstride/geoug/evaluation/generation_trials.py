"""Generating for each record of one task, and for its controls, and measuring each picture's error."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import PIL.Image

from mvstride.evaluation.items import Item, stable_hash
from mvstride.evaluation.variants import ImageSwapControl, showing
from mvstride.geoug.evaluation.depth_metrics import depth_errors
from mvstride.geoug.pictures import coloured, span_of
from mvstride.geoug.providers import BATCH, DepthProvider, first_image, resized
from mvstride.geoug.wordings import SHORT_EGO_INSTRUCTION, VIEW_INSTRUCTIONS, Motion, describe_motion
from mvstride.records.media.loading import load_image, load_target
from mvstride.records.record import Message, Record

OWN, WRONG_IMAGE = "generated", "another scene's image"
SHOWN = 12
MEAN_SIZE = (64, 64)


@dataclass
class Trials:
    """`errors` are by item: condition -> metric -> value. `shown` are the contact sheet's rows."""

    errors: list[dict[str, dict[str, float]]] = field(default_factory=list)
    shown: list[tuple[str, list[PIL.Image.Image]]] = field(default_factory=list)


def _input(record: Record) -> PIL.Image.Image:
    image = first_image(record)
    assert image
    return load_image(image)


def _target(record: Record) -> Any:
    assert record.target
    return load_target(record.target)


def instruction(record: Record) -> str:
    return record.prompt[-1].text.strip()


def _with_wrong_images(items: Sequence[Item]) -> list[Record] | None:
    """Each item's record with another scene's images, or None if all are about one scene."""
    if len({item.cluster for item in items}) < 2:
        return None
    swap = ImageSwapControl(items)
    return [showing(item.record, swap.media_for(item)) for item in items]


def _instructed(record: Record, text: str) -> Record:
    """`record` with `text` where its own instruction begins."""
    *earlier, turn = record.prompt
    parts: list[Any] = [part for part in turn.parts if not isinstance(part, str)]
    is_text = (isinstance(part, str) and bool(part.strip()) for part in turn.parts)
    parts.insert(next((place for place, found in enumerate(is_text) if found), len(parts)), text)
    return replace(record, messages=(*earlier, Message(turn.role, tuple(parts))))


def _with_instructions(items: Sequence[Item], texts: Sequence[str]) -> list[Record] | None:
    """Each record with one of `texts` other than its own; None if some record has no other."""
    choices, swapped = sorted(set(texts)), []
    for item in items:
        start, own = stable_hash("instruction", item.id), instruction(item.record)
        nearby = (choices[(start + step) % len(choices)] for step in range(min(2, len(choices))))
        if (text := next((text for text in nearby if text != own), None)) is None:
            return None
        swapped.append(_instructed(item.record, text))
    return swapped


def depth_trials(provider: DepthProvider, items: Sequence[Item]) -> Trials:
    conditions = {OWN: [item.record for item in items], WRONG_IMAGE: _with_wrong_images(items)}
    trials = Trials()
    for start in range(0, len(items), BATCH):
        maps = {
            name: provider.depths(asked[start : start + BATCH]) for name, asked in conditions.items() if asked
        }
        for index, item in enumerate(items[start : start + BATCH]):
            truth = _target(item.record)
            predicted = {name: resized(found[index], truth.shape[::-1]) for name, found in maps.items()}
            errors = {
                name: {
                    f"{metric}, {how}": value
                    for how, pair in depth_errors(depth, truth).items()
                    for metric, value in pair.items()
                }
                for name, depth in predicted.items()
            }
            trials.errors.append(errors)
            if len(trials.shown) < SHOWN:
                span, error = span_of(truth), errors[OWN]["abs_rel, raw"]
                caption = f"{span[0]:.1f} m (red) to {span[1]:.1f} m (blue); AbsRel {error:.1%}"
                tiles = [_input(item.record), coloured(truth, span), coloured(predicted[OWN], span)]
                trials.shown.append((f"{caption}; {item.id}", tiles))
    return trials


def _mean_targets(items: Sequence[Item]) -> Iterator[PIL.Image.Image]:
    """For each item, the mean of the other scenes' targets, so that its own does not leak into it."""
    sums: dict[str, Any] = defaultdict(int)
    for item in items:
        sums[item.cluster] += np.asarray(_target(item.record).resize(MEAN_SIZE), np.float32)
    total, counts = sum(part.astype(float) for part in sums.values()), Counter(item.cluster for item in items)
    for item in items:
        mean = (total - sums[item.cluster]) / (len(items) - counts[item.cluster])
        yield PIL.Image.fromarray(np.rint(mean).astype(np.uint8))


def _pixel_errors(picture: PIL.Image.Image, target: PIL.Image.Image) -> dict[str, float]:
    """On values from 0 to 1. PSNR stops at 60 dB, beyond what 8 bits can tell."""
    difference = (np.asarray(picture.resize(target.size), np.float32) - np.asarray(target)) / 255
    error = float(np.mean(difference**2))
    return {"mse": error, "psnr": -10 * float(np.log10(max(error, 1e-6)))}


def picture_trials(generator: Any, items: Sequence[Item], foreign: Sequence[str]) -> Trials:
    """`foreign` holds other tasks' instructions, for the control that swaps a record's for one of them.

    First-person instructions all mean the same, so that task gets this control even if `foreign` is empty.
    """
    if not foreign and items[0].tags["task"] == "ego":
        turn = Motion(0, 0, 0, 20, 0, 0)  # Worded as in training, or the model would fail on the words alone.
        is_short = any(instruction(item.record) == SHORT_EGO_INSTRUCTION for item in items)
        foreign = [
            describe_motion(turn, "short")
            if is_short
            else VIEW_INSTRUCTIONS[0].format(motion=describe_motion(turn))
        ]
    conditions = {
        OWN: [item.record for item in items],
        "another instruction": _with_instructions(items, [instruction(item.record) for item in items]),
        "another task's instruction": _with_instructions(items, foreign),
        WRONG_IMAGE: _with_wrong_images(items),
    }
    sources = {
        name: map(PIL.Image.fromarray, generator.generate(records, "image"))
        for name, records in conditions.items()
        if records
    }
    sources["copying the input"] = map(_input, (item.record for item in items))
    means = {"the mean target": _mean_targets(items)} if WRONG_IMAGE in sources else {}
    trials = Trials()
    for item in items:
        target = _target(item.record)
        pictures = {name: next(source) for name, source in (sources | means).items()}
        trials.errors.append({name: _pixel_errors(picture, target) for name, picture in pictures.items()})
        if len(trials.shown) < SHOWN:
            trials.shown.append(
                (instruction(item.record), [pictures["copying the input"], target, pictures[OWN]])
            )
    return trials
