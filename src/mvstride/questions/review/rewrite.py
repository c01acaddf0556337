"""A copy of a dataset in which a language model has reworded chains and Level III questions."""

import json
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mvstride.endpoint import Endpoint, Turn
from mvstride.errors import UserError
from mvstride.provenance import Provenance, file_digest
from mvstride.provenance.engine import engine_code
from mvstride.questions.audit.checks import read_dataset
from mvstride.questions.chains.writer import without_option_check
from mvstride.questions.generation.dataset import DatasetOrigin, line, writing
from mvstride.questions.review.fidelity import fault, terms
from mvstride.questions.review.sampling import Row, question_of
from mvstride.questions.settings import SPLITS

ORIGIN_FILE, REJECTED, CACHE = "rewrite.json", "rejected", ".cache"
# Records held in memory at once.
BATCH = 4000

CHAIN_PROMPT = """\
Rewrite the reasoning below so that it reads like someone thinking aloud, in plain full sentences.
Keep the headings, each at the start of its line. State the same facts in the same order. Keep every \
number and sum as it is written, every object's name, every direction, and labels such as "image 2" \
and "camera 1". Add no facts. Reply with the rewritten reasoning and nothing else.

{text}"""
QUESTION_PROMPT = """\
Reword the question below without changing what it asks. Do not answer it.
Keep these words, in this order, and add no other objects, numbers or directions: {terms}
Reply with the new question on one line and nothing else.

{text}"""


@dataclass
class _Task:
    """One text to reword. `turns` is the conversation so far, with each failed try and what was wrong."""

    row: Row
    kind: str
    original: str
    turns: list[Turn] = field(default_factory=list)
    verdict: str = ""

    def __post_init__(self) -> None:
        prompt = CHAIN_PROMPT.format(text=self.original)
        if self.kind == "question":
            kept = "; ".join(term.words for term in terms(self.original, self.row["meta"], question=True))
            prompt = QUESTION_PROMPT.format(text=self.original, terms=kept)
        self.turns.append(("user", [prompt]))

    def accept(self, text: str) -> None:
        message = self.row["messages"][0 if self.kind == "question" else -1]
        message["content"] = message["content"].replace(self.original, text, 1)
        if self.kind == "chain":
            self.row["meta"]["chain"] = self.row["meta"]["chain"].replace(self.original, text, 1)


def rewrite(
    folder: Path,
    out: Path,
    endpoint: Endpoint,
    *,
    chains: bool = True,
    questions: Collection[str] = ("stage3",),
    attempts: int = 2,
    temperature: float = 0.6,
    overwrite: bool = False,
    progress: Callable[[], None] = lambda: None,
) -> Counter[tuple[str, str]]:
    """Write the dataset again in `out`, and count what became of each kind of text.

    Stage 2's chains are reworded, and the Level III questions of the splits in `questions`. A text for which
    no attempt passes keeps its original. Replies are cached in `out`, so a second run asks for nothing twice.
    """
    if unknown := set(questions) - set(SPLITS):
        raise UserError(f"'{min(unknown)}' is not a split: choose from {', '.join(SPLITS)}")
    if out.resolve() == folder.resolve():
        raise UserError("--out must be another folder, so that the original is kept")
    rows = read_dataset(folder)
    way_back = Path(os.path.relpath(folder.resolve(), out.resolve())).as_posix()
    settings = {"model": endpoint.model, "chains": chains, "questions": sorted(questions)}
    settings |= {"attempts": attempts, "temperature": temperature}
    originals = {path.name: file_digest(path) for path in sorted(folder.glob("*.jsonl"))}
    made = Provenance("dataset", settings, {"original": originals}, engine=engine_code(__name__))
    origin = DatasetOrigin(ORIGIN_FILE, json.dumps(settings) + "\n", made, [folder])
    counts: Counter[tuple[str, str]] = Counter()
    with writing(out, [*SPLITS, REJECTED], origin, overwrite) as files:
        while batch := list(islice(rows, BATCH)):
            tasks = [task for split, row in batch for task in _tasks(row, chains, split in questions)]
            for _ in range(attempts):
                _attempt([t for t in tasks if t.verdict != "rewritten"], endpoint, temperature, out, progress)
            for task in tasks:
                counts[task.kind, task.verdict] += 1
                if task.verdict != "rewritten":
                    (_, (reply,)), (_, (why,)) = task.turns[-2:]
                    failure = {"id": task.row["id"], "original": task.original, "reply": reply, "why": why}
                    files[REJECTED].write(line(failure))
            for split, row in batch:
                files[split].write(line(_moved(row, way_back)))
        if not counts:
            raise UserError(
                f"{folder} has nothing to rewrite: no Stage 2 chain or Level III question was chosen"
            )
    return counts


def _tasks(row: Row, chains: bool, questions: bool) -> list[_Task]:
    if row["meta"]["level"] != 3:
        return []
    chain = row["meta"]["chain"]
    trained_on_chain = bool(chain) and f"<think>{chain}</think>" in row["messages"][-1]["content"]
    # The check of the options quotes them, so it stays as it is.
    reasoning = without_option_check(chain)
    wanted = [("chain", reasoning, chains and trained_on_chain), ("question", question_of(row), questions)]
    return [_Task(row, kind, text) for kind, text, chosen in wanted if chosen]


def _attempt(
    tasks: list[_Task], endpoint: Endpoint, temperature: float, out: Path, progress: Callable[[], None]
) -> None:
    # Equal requests are sent once: many questions share their words, and each reply is cached as one.
    askers: dict[str, list[_Task]] = {}
    for task in tasks:
        askers.setdefault(repr(task.turns), []).append(task)
    groups = list(askers.values())
    conversations = [list(group[0].turns) for group in groups]
    for index, reply in endpoint.complete(
        conversations, max_tokens=4096, temperature=temperature, seed=0, cache=out / CACHE
    ):
        text = _tidy(reply.text)
        for task in groups[index]:
            problem = fault(task.original, text, task.row["meta"], question=task.kind == "question")
            if not reply.finished:
                problem = "cut off", "Be briefer."
            task.verdict = problem[0] if problem else "rewritten"
            if problem:
                task.turns += [("assistant", [text]), ("user", [f"{problem[1]} Try again."])]
            else:
                task.accept(text)
        progress()


def _tidy(reply: str) -> str:
    """Without the writer's own thinking, Markdown emphasis, enclosing quotes or blank lines."""
    text = re.sub(r"\A\s*<think>.*?</think>|\*\*", "", reply, flags=re.DOTALL).strip().strip('"')
    return "\n".join(line.strip() for line in text.splitlines() if line.strip())


def _moved(row: Row, way_back: str) -> Row:
    """Paths in a record are relative to its file. `way_back` leads from the new folder to the old."""
    paths = [
        posixpath.normpath(posixpath.join(way_back, path)) for path in (row["meta"]["folder"], *row["images"])
    ]
    row["meta"]["folder"], *row["images"] = paths
    return row
