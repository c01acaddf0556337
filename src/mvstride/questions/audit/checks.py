"""Checking a generated dataset for imbalance, leaks between splits, and shortcuts."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from mvstride.errors import UserError
from mvstride.questions.audit import blind_baselines
from mvstride.questions.grading import can_grade, grade
from mvstride.questions.settings import SPLITS
from mvstride.scene_ids import room_of

LETTERS = ("A", "B", "C", "D")
SAMPLE = 6000
# With fewer items than this, a baseline's score is mostly noise.
MIN_ITEMS = 100
# Constant replies to try, and the solutions to try them on.
CONSTANTS, SOLUTIONS = 25, 400


@dataclass
class TypeAudit:
    level: int
    counts: Counter[str] = field(default_factory=Counter)
    """By split."""
    letters: Counter[str] = field(default_factory=Counter)
    sampled: int = 0
    """How many held-out items the scores below rest on."""
    chance: float | None = None
    """For multiple choice, what a random guess scores on them."""
    constant: float | None = None
    """The score of the best single reply; for multiple choice, the share of the commonest answer text."""
    options_only: float | None = None
    words_only: float | None = None
    typical: float | None = None
    """Where the options are amounts, the score of the one nearest to what the things named usually give."""
    one_view: float | None = None


@dataclass
class Audit:
    types: dict[str, TypeAudit]
    scenes: dict[str, int]
    duplicates: int
    scenes_in_several_splits: list[str]


def read_dataset(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of a generated dataset, with its split."""
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS if (folder / f"{split}.jsonl").is_file()}
    if not paths:
        raise UserError(f"{folder} has no stage1.jsonl or the like: give the --out of `mvstride generate`")
    for split, path in paths.items():
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if text := line.decode("utf-8-sig").strip():
                        yield split, _checked(json.loads(text))
                except (ValueError, KeyError, IndexError, TypeError) as error:
                    raise UserError(f"{path}:{number} is not a generated record: {error!r}") from None


def _checked(row: Any) -> dict[str, Any]:
    meta = row["meta"]
    texts = [meta["task"], meta["scene"], row["solution"], row["messages"][0]["content"], *row["images"]]
    if meta["level"] not in (1, 2, 3) or not all(isinstance(text, str) for text in texts):
        raise ValueError("a field has the wrong type")
    count = len(meta.get("options") or ())
    if (count or meta["level"] == 3) and not meta["geometry"]:
        raise ValueError("multiple choice and Level III need geometry")
    if (count or (meta["level"] == 3 and not can_grade(meta))) and not (
        2 <= count <= 4 and row["solution"] in LETTERS[:count]
    ):
        raise ValueError("multiple choice needs 2 to 4 options, and a letter as its solution")
    return dict(row)


def audit(folder: Path, sample: int = SAMPLE) -> Audit:
    """Counts cover every record. Scores come from up to `sample` of each type, split in two by scene."""
    rng = random.Random(0)
    types: dict[str, TypeAudit] = {}
    samples: dict[str, list[tuple[int, Any]]] = defaultdict(list)
    splits_of: dict[str, set[str]] = defaultdict(set)
    rules: dict[str, str | None] = {}
    asked: set[int] = set()
    records = 0
    for records, (split, row) in enumerate(read_dataset(Path(folder)), 1):
        meta, solution = row["meta"], row["solution"]
        entry = types.setdefault(meta["task"], TypeAudit(meta["level"]))
        entry.counts[split] += 1
        rules[meta["task"]] = meta.get("graded_as")
        splits_of[meta["scene"]].add(split)
        options = meta.get("options") or ()
        question = row["messages"][0]["content"].rsplit("\n", len(options))[0]
        asked.add(hash((*row["images"], question, *sorted(options))))  # in whatever order they are shown
        if options:
            entry.letters[solution] += 1
            solution = blind_baselines.ChoiceItem(
                meta["scene"], meta["options"], LETTERS.index(solution), meta["geometry"], question
            )
        else:
            solution = solution, blind_baselines.named(meta["geometry"]) if meta["level"] == 3 else None
        kept, size = samples[meta["task"]], sample if entry.letters else 2 * SOLUTIONS
        if len(kept) < size:
            kept.append((records, solution))
        elif (place := rng.randrange(entry.counts.total())) < size:
            kept[place] = records, solution

    rooms: dict[str, set[str]] = defaultdict(set)
    for scene, splits in splits_of.items():
        rooms[room_of(scene)] |= splits
    for task, entry in types.items():
        items = [item for _, item in sorted(samples[task], key=lambda pair: pair[0])]
        if len(items) >= MIN_ITEMS and entry.letters:
            _score_baselines(entry, items)
        elif len(items) >= MIN_ITEMS:
            _try_constants(entry, items, {"level": entry.level, "task": task, "graded_as": rules[task]})
    return Audit(
        dict(sorted(types.items(), key=lambda item: (item[1].level, item[0]))),
        {split: sum(split in splits for splits in splits_of.values()) for split in SPLITS},
        records - len(asked),
        sorted(room for room, splits in rooms.items() if len(splits) > 1),
    )


def _score_baselines(entry: TypeAudit, items: list[blind_baselines.ChoiceItem]) -> None:
    # Earlier scenes against later ones. The balancer keeps every stretch of a file balanced, whereas
    # halves drawn at random would lean opposite ways, and make any baseline look worse than chance.
    borders = [i for i in range(1, len(items)) if items[i].scene != items[i - 1].scene]
    cut = min(borders, key=lambda i: abs(2 * i - len(items)), default=0)
    if min(cut, len(items) - cut) < MIN_ITEMS / 4:
        return
    entry.sampled, entry.chance = len(items), fmean(1 / len(item.options) for item in items)
    entry.constant = max(Counter(item.options[item.answer] for item in items).values()) / len(items)
    entry.options_only = blind_baselines.blind(items, cut, question=False)
    entry.words_only = blind_baselines.blind(items, cut, question=True)
    entry.typical = blind_baselines.typical(items, cut)
    if entry.level == 3:
        entry.one_view = blind_baselines.one_view(items, cut)


def _try_constants(entry: TypeAudit, items: list[tuple[str, Hashable]], meta: dict[str, Any]) -> None:
    """`items` are solutions, each with what its question names if that is known."""

    @cache
    def is_right(reply: str, solution: str) -> bool:
        return grade(reply, solution, meta) == "right" if can_grade(meta) else reply == solution

    def best(solutions: list[str]) -> str:
        replies = [reply for reply, _ in Counter(solutions).most_common(CONSTANTS)]
        return max(replies, key=lambda reply: sum(is_right(reply, solution) for solution in solutions))

    known, held_out = items[: len(items) // 2], items[len(items) // 2 :]
    constant = best([solution for solution, _ in known])
    entry.sampled, entry.constant = len(held_out), fmean(is_right(constant, each) for each, _ in held_out)
    if entry.level == 3:
        by_words = defaultdict(list)
        for solution, words in known:
            by_words[words].append(solution)
        replies = {words: best(solutions) for words, solutions in by_words.items()}
        entry.words_only = fmean(is_right(replies.get(words, constant), each) for each, words in held_out)
