"""The benchmarks. Each module here defines `BENCHMARK`, and is found without being listed anywhere."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from mvstride.errors import UserError
from mvstride.evaluation.items import Item, Verdict
from mvstride.evaluation.rules import Measures, plain
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.records import answers
from mvstride.settings import suggestion


@dataclass(frozen=True)
class Benchmark:
    """A reader and a scoring rule."""

    name: str
    layout: BenchmarkFiles
    read: Callable[[BenchmarkSource], Iterable[Item]]
    rule: Callable[[Sequence[Verdict]], Measures] = plain
    caveat: Callable[[Sequence[Item]], str | None] = lambda items: None
    """What a reader must know of a score on these items, such as why it is not the official one."""
    sampled_by: Callable[[Item], str] = lambda item: item.question
    """What `--limit` draws whole."""
    instruction: str = "Answer with the letter of the correct option."
    """Follows the question in direct mode."""

    @staticmethod
    def grade(item: Item, response: str, finished: bool = True) -> bool | None:
        """The verdict that the correctness reward gives too. None where no answer could be read."""
        record = item.record
        question = "" if item.options else record.prompt[-1].text
        return answers.grade(
            response, record.solution, item.options, question=question, meta=record.meta, finished=finished
        )


@cache
def benchmarks() -> dict[str, Benchmark]:
    modules = (
        importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    return {module.BENCHMARK.name: module.BENCHMARK for module in modules}


def find_benchmark(name: str) -> Benchmark:
    """The benchmark with this name or hub id."""
    for benchmark in benchmarks().values():
        if name.lower() in (benchmark.name, (benchmark.layout.hub_id or benchmark.name).lower()):
            return benchmark
    raise UserError(f"unknown benchmark '{name}'; {suggestion(name.lower(), benchmarks())}")
