"""SITE: chance-adjusted accuracy, over its questions about images and about videos together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, Verdict, interleaved, multiple_choice
from mvstride.evaluation.rules import BY_QUESTION, Measures, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records.formats.values import joined, media_kind

VIDEO_PREAMBLE = "Choose the best option for this question about the video. Reply with its letter alone."
"""What the makers' two opening sentences ask for, in our words."""


def question_text(question: str, options: Sequence[str]) -> str:
    listed = "".join(f"\n{letter}: {text}" for letter, text in zip(LETTERS, options, strict=False))
    return f"Question: {question.strip()}\nOptions:{listed}"


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        options, visual = list(map(str, joined([row["options"]]))), joined([row.get("visual")])
        is_video = media_kind(visual) == "video" or row.get("modality") == "video"
        media = source.video(visual[0]) if is_video and visual else source.images({"images": visual})
        text = question_text(row["question"], options)
        tags = {
            "category": row["category"],
            "medium": "video" if is_video else "image",
            "source": row.get("dataset") or row.get("source_dataset"),
        }
        # An option that is a picture has no text by which a reply could name it.
        options = ["" if "<image>" in option else option.strip() for option in options]
        cluster = str(visual[0]) if visual else ""
        item = multiple_choice(
            source.id(row.get("id")), [], text, options, row["answer"], tags, cluster=cluster
        )
        item = item.showing(interleaved(text if is_video or "<image>" in text else f"\n{text}", media))
        yield replace(item, preamble=VIDEO_PREAMBLE * is_video)


def rule(verdicts: Sequence[Verdict]) -> Measures:
    measures, guess = plain(verdicts), {v.item.id: 1 / len(v.item.options) for v in verdicts}
    adjusted = [replace(outcome, baseline=guess[outcome.id]) for outcome in measures["accuracy"]]
    return measures | {"accuracy": adjusted, BY_QUESTION: measures["accuracy"]}


def caveat(items: Sequence[Item]) -> str | None:
    absent = {"image", "video"} - {item.tags["medium"] for item in items}
    return f"no question is about {absent.pop()}s, so this is a partial score" if absent else None


BENCHMARK = Benchmark(
    "site",
    BenchmarkFiles(
        "franky-veteran/SITE-Bench",
        ("*_test.json*", "*_test*.parquet", "*_test/*.parquet"),
        ("data_chunked_*.zip",),
        configs=("image_test", "video_test"),
    ),
    read,
    rule,
    caveat=caveat,
    instruction="Give me the answer letter directly. The best answer is:",
    title="SITE",
    metric="chance-adjusted accuracy",
)
