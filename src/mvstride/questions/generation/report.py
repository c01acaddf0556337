"""What `generate` and `audit` print."""

import math
import sys
from pathlib import Path

from mvstride.questions.audit.checks import Audit
from mvstride.questions.generation.generate import GenerationSummary
from mvstride.questions.settings import SPLITS, GeneratorSettings
from mvstride.terminal import printable

SHOWN_SCENES = 10


def print_summary(summary: GenerationSummary, settings: GeneratorSettings, out: Path) -> None:
    print(f"{'':14}{'scenes':>8}{'Level I':>10}{'Level II':>10}{'Level III':>10}")
    for split in SPLITS:
        levels = [
            sum(
                summary.records[split, name]
                for name, its_level in summary.levels.items()
                if its_level == level
            )
            for level in (1, 2, 3)
        ]
        print(
            f"{split + '.jsonl':14}{summary.scenes[split]:8,}" + "".join(f"{count:10,}" for count in levels)
        )
    print(f"Wrote {summary.records.total():,} records to {out}")

    notes = [f"skipped a scene: {reason}" for reason in summary.skipped]
    notes += summary.empty_levels[:SHOWN_SCENES]
    if (more := len(summary.empty_levels) - SHOWN_SCENES) > 0:
        notes.append(f"and {more:,} more like these; generate from one scene alone to see what stops it")
    for key, (written, wanted) in summary.shortfalls.items():
        notes.append(f"total.{key} is {wanted:,}, but the scenes supply {written:,}: add scenes")
    written_types = {task for _, task in summary.records}
    if missing := [name for name in summary.levels if name not in written_types]:
        notes.append(f"no questions of these types: {', '.join(missing)}")
    if empty := [split for split in SPLITS if getattr(settings.splits, split) and not summary.scenes[split]]:
        notes.append(f"no scene fell to {', '.join(empty)}: add scenes, or change `splits`")
    _warn(notes)


def print_audit(audit: Audit) -> None:
    def percent(share: float | None) -> str:
        return f"{'-':>9}" if share is None else f"{100 * share:9.1f}"

    scores = ("scored", "chance", "constant", "letter", "options", "words", "typical", "one view")
    print(f"{'':23}" + "".join(f"{title:>9}" for title in (*SPLITS, *scores)))
    notes = []
    for task, entry in audit.types.items():
        letter = max(entry.letters.values()) / entry.letters.total() if entry.letters else None
        shares = (
            entry.chance,
            entry.constant,
            letter,
            entry.options_only,
            entry.words_only,
            entry.typical,
            entry.one_view,
        )
        counts = "".join(f"{count:9,}" for count in (*(entry.counts[s] for s in SPLITS), entry.sampled))
        print(f"{'I' * entry.level:4}{printable(task):19}{counts}{''.join(map(percent, shares))}")
        if entry.chance and entry.options_only is not None and entry.words_only is not None:
            # Three points, or three standard errors where the sample is small. A chance likeness of the
            # two halves scores on both, which up to doubles the variance.
            allowance = max(0.03, 3 * math.sqrt(2 * entry.chance * (1 - entry.chance) / entry.sampled))
            if max(entry.options_only, entry.words_only, entry.typical or 0) > entry.chance + allowance:
                notes.append(f"{task} can be guessed without its images")
    totals = [sum(entry.counts[split] for entry in audit.types.values()) for split in SPLITS]
    print(f"{'records':23}" + "".join(f"{count:9,}" for count in totals))
    print(f"{'scenes':23}" + "".join(f"{audit.scenes[split]:9,}" for split in SPLITS))
    print(
        "\nScores are percentages of the `scored` held-out items."
        "\nconstant: always the best single reply. letter: always the commonest letter."
        "\noptions, words, one view: a baseline given the options, all the text, or the text and one image's"
        " true geometry."
        "\ntypical: the option nearest to the amount that the things named usually have."
    )
    if audit.duplicates:
        notes.append(f"{audit.duplicates:,} records repeat another's images and question")
    if audit.scenes_in_several_splits:
        notes.append(f"scenes in more than one split: {', '.join(audit.scenes_in_several_splits[:10])}")
    _warn(notes)


def _warn(notes: list[str]) -> None:
    for note in notes:
        print(printable(f"warning: {note}", keep="\n"), file=sys.stderr)
