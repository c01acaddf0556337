"""The benchmarks. Each module here defines `BENCHMARK`, and is found without being listed anywhere."""

import difflib
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from mvstride.errors import UserError
from mvstride.evaluation.items import Item, Verdict, grade_choice
from mvstride.evaluation.rules import Measures, plain
from mvstride.evaluation.sources import Layout, Source


@dataclass(frozen=True)
class Benchmark:
    """A reader and a scoring rule."""

    name: str
    layout: Layout
    read: Callable[[Source], Iterable[Item]]
    rule: Callable[[Sequence[Verdict]], Measures] = plain
    grade: Callable[[Item, str], bool | None] = grade_choice
    caveat: Callable[[Sequence[Item]], str | None] = lambda items: None
    """What a reader must know of a score on these items, such as why it is not the official one."""
    sampled_by: Callable[[Item], str] = lambda item: item.question
    """What `--limit` draws whole."""
    instruction: str = "Answer with the letter of the correct option."
    """Follows the question in direct mode."""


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
    nearest = difflib.get_close_matches(name.lower(), benchmarks(), n=1, cutoff=0)[0]
    known = ", ".join(sorted(benchmarks()))
    raise UserError(f"unknown benchmark '{name}'; did you mean '{nearest}'? The benchmarks are {known}")
