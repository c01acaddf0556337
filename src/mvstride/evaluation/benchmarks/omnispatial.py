"""OmniSpatial: plain accuracy. Its prompt asks for reasoning, and its ids repeat from task to task."""

from collections.abc import Iterator
from dataclasses import replace

from mvstride.evaluation.benchmarks import Benchmark
from mvstride.evaluation.items import Item, letter_at, listed_options, multiple_choice
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.inference.reply_limit import REASONING

PREAMBLE = (
    "You answer questions about space from an image. Go through four steps: find the relevant objects and "
    "how they relate; split the question into its parts; reason through them, from another viewpoint if "
    "need be; and choose an option. Rely on what you see. If you are unsure, take the likeliest option, "
    'and never decline. Close with a line of its own, "Answer: X", where X is the option\'s letter.'
)
"""What the makers' default prompt, `manual_cot`, asks for, in our words."""


def read(source: BenchmarkSource) -> Iterator[Item]:
    for row in source.rows():
        picture = f"{row['task_type']}/{str(row['id']).partition('_')[0]}.png"
        item = multiple_choice(
            source.id(row["id"]),
            source.images({"images": picture}),
            row["question"],
            listed_options({"options": row["options"]}),
            letter_at(row["answer"]),
            {"task": row["task_type"], "subtask": row["sub_task_type"]},
            cluster=picture,
        )
        yield replace(item, preamble=PREAMBLE)


BENCHMARK = Benchmark(
    "omnispatial",
    BenchmarkFiles(
        "qizekun/OmniSpatial", ("OmniSpatial-test/data.json", "data.json"), ("OmniSpatial-test.zip",)
    ),
    read,
    instruction="",
    title="OmniSpatial",
    min_reply_tokens=REASONING,
)
