"""What `mvstride geoug data` prints."""

import sys
from collections.abc import Iterator
from pathlib import Path

from mvstride.geoug.data.build import FILES, Summary
from mvstride.geoug.data.settings import DataSettings
from mvstride.geoug.data.targets import TASKS
from mvstride.questions.settings import SPLITS
from mvstride.terminal import printable

MOST_SKIPPED = 10
_REMEDIES = {
    "depth": "it needs scenes with depth maps",
    "view": "it needs views that overlap: build rooms with --small-moves, or loosen the `view` settings",
    "ego": "it needs a person's own view: build rooms with --figure",
}


def print_summary(summary: Summary, settings: DataSettings, out: Path) -> None:
    print(f"{'':18}{'scenes':>8}{'records':>10}")
    for name in FILES:
        print(f"{name + '.jsonl':18}{summary.scenes[name]:8,}{summary.records[name]:10,}")
    print(f"Wrote {summary.records.total():,} records to {printable(str(out))}", flush=True)
    for note in _notes(summary, settings):
        print(printable(f"warning: {note}", keep="\n"), file=sys.stderr)


def _notes(summary: Summary, settings: DataSettings) -> Iterator[str]:
    yield from (f"skipped a scene: {reason}" for reason in summary.skipped[:MOST_SKIPPED])
    if len(summary.skipped) > MOST_SKIPPED:
        yield f"skipped {len(summary.skipped) - MOST_SKIPPED:,} more scenes"
    if summary.without_maps:
        yield f"{summary.without_maps:,} scene(s) lack depth maps or masks, and give no questions"
    for task in TASKS:
        if getattr(settings, task).per_scene and not summary.records[task] + summary.records[f"{task}-test"]:
            yield f"no scene gives a {task} record; {_REMEDIES[task]}"
    wanted = [
        split for split in SPLITS if getattr(settings.splits, split) and settings.questions.wanted(split)
    ]
    if empty := [split for split in wanted if split not in summary.shortfalls]:
        yield f"no scene with maps fell to {', '.join(empty)}: add scenes, or change `splits`"
    for split, shortfalls in summary.shortfalls.items():
        if shortfalls:
            parts = ", ".join(f"{short.part} has {short.written:,}" for short in shortfalls)
            kept = " Each cell is still balanced." * (split in settings.questions.balanced)
            yield (
                f"{split}.jsonl could not be filled: {parts}, of {shortfalls[0].wanted:,} wanted.{kept} "
                "Scenes with more views would supply more."
            )
