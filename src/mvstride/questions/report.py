"""What `generate` and `audit` print."""

import sys
from pathlib import Path

from mvstride.questions.generate import Summary
from mvstride.questions.quotas import selected
from mvstride.questions.settings import SPLITS, GeneratorSettings
from mvstride.questions.types import TYPES


def print_summary(summary: Summary, settings: GeneratorSettings, out: Path) -> None:
    print(f"{'':14}{'scenes':>8}{'Level I':>10}{'Level II':>10}{'Level III':>10}")
    for split in SPLITS:
        levels = [
            sum(summary.records[split, name] for name, kind in TYPES.items() if kind.level == level)
            for level in (1, 2, 3)
        ]
        print(
            f"{split + '.jsonl':14}{summary.scenes[split]:8,}" + "".join(f"{count:10,}" for count in levels)
        )
    print(f"Wrote {summary.records.total():,} records to {out}")

    notes = [f"skipped a scene: {reason}" for reason in summary.skipped]
    for key, (written, wanted) in summary.shortfalls.items():
        notes.append(f"total.{key} is {wanted:,}, but the scenes supply {written:,}: add scenes")
    written_types = {task for _, task in summary.records}
    if missing := [kind.name for kind in selected(settings, "stage1") if kind.name not in written_types]:
        notes.append(f"no questions of these types: {', '.join(missing)}")
    if empty := [split for split in SPLITS if getattr(settings.splits, split) and not summary.scenes[split]]:
        notes.append(f"no scene fell to {', '.join(empty)}: add scenes, or change `splits`")
    for note in notes:
        print(f"warning: {note}", file=sys.stderr)
