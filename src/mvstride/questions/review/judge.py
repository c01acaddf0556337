"""A vision-language model's opinion of a sample of pairs, with a measure of how far to trust it.

Judges tend to agree with whatever they are shown. So each multiple-choice pair is also shown with a wrong
option as its answer: a judge that passes those too has told us nothing.
"""

import random
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mvstride.endpoint import Endpoint, Turn
from mvstride.questions.review.sampling import Row, answer_of, sample_records
from mvstride.terminal import printable

VERDICTS = {
    "right": "the images support the answer",
    "wrong": "the images support another answer",
    "ambiguous": "an object that the question names cannot be found, or could be one of several",
    "unanswerable": "the images do not show enough to tell",
    "unclear": "the wording can be read in more than one way",
}
PROMPT = """\
You are checking a training example about the images above. Camera N took image N. Boxes are \
[x1, y1, x2, y2] in 0-1000. Accept a distance within about 20% and an angle within about 10 degrees.

Question: {question}
Proposed answer: {answer}

Work out the answer yourself, briefly. Then end with a line "Verdict: WORD", where WORD is one of:
{verdicts}"""
_VERDICT = re.compile(rf"verdict\W{{1,6}}({'|'.join(VERDICTS)})\b", re.IGNORECASE)


@dataclass
class Judgement:
    verdicts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By type. A reply with no verdict counts as "unread"."""
    decoys: Counter[str] = field(default_factory=Counter)
    """The verdicts on wrong answers."""
    flagged: list[dict[str, Any]] = field(default_factory=list)


def judge(folder: Path, endpoint: Endpoint, count: int) -> Judgement:
    """Replies are cached in the dataset's folder."""
    rows = sample_records(folder, count, 0)
    cases = [(row, answer_of(row)) for row in rows]
    for row in rows:
        if others := [option for option in row["meta"].get("options") or () if option != answer_of(row)]:
            cases.append((row, random.Random(f"0/{row['id']}").choice(others)))
    conversations = (_conversation(folder, row, answer) for row, answer in cases)
    result = Judgement()
    for index, reply in sorted(endpoint.complete(conversations, max_tokens=2048, cache=folder / ".cache")):
        stated = _VERDICT.findall(reply.text.rpartition("</think>")[2]) if reply.finished else []
        verdict = stated[-1].lower() if stated else "unread"
        if index >= len(rows):
            result.decoys[verdict] += 1
            continue
        result.verdicts[rows[index]["meta"]["task"]][verdict] += 1
        if verdict not in ("right", "unread"):
            result.flagged.append({"id": rows[index]["id"], "verdict": verdict, "reply": reply.text})
    return result


def _conversation(folder: Path, row: Row, answer: str) -> list[Turn]:
    parts: list[str | bytes] = []
    for number, name in enumerate(row["images"], start=1):
        parts += [f"Image {number}:", (folder / name).read_bytes()]
    question = row["messages"][0]["content"].replace("<image>", "")
    verdicts = "\n".join(f"{word}: {meaning}" for word, meaning in VERDICTS.items())
    return [("user", [*parts, PROMPT.format(question=question, answer=answer, verdicts=verdicts)])]


def describe(result: Judgement) -> str:
    columns = [*VERDICTS, "unread"]
    total = sum(result.verdicts.values(), Counter[str]())
    lines = [f"{'judge':20}" + "".join(f"{column:>13}" for column in columns)]
    for name, counts in (
        *sorted(result.verdicts.items()),
        ("all pairs", total),
        ("wrong decoys", result.decoys),
    ):
        lines.append(f"{name:20}" + "".join(f"{counts[column]:13,}" for column in columns))
    read = result.decoys.total() - result.decoys["unread"]
    if total["unread"] > total.total() / 2:
        lines.append("Most replies had no verdict: try a stronger judge.")
    elif result.decoys["right"] > read / 4:
        lines.append(
            f"The judge passed {result.decoys['right']} of {read} decoys, so its approval means little."
        )
    if result.flagged:
        lines.append("Flagged, to look at with `mvstride view --only ID`:")
        lines += [f"  {item['id']} ({item['verdict']})" for item in result.flagged]
    return "\n".join(map(printable, lines))
