"""The benchmarks. Each module below here defines `BENCHMARK`, and is found without being listed anywhere.

A user's own file does the same, with what this package exports.
"""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from mvstride.errors import UserError
from mvstride.evaluation.items import Item, Verdict, multiple_choice, open_question
from mvstride.evaluation.rules import Measures, all_right, graded, graded_estimate, plain, task_mean
from mvstride.evaluation.sources import BenchmarkFiles, BenchmarkSource
from mvstride.provenance.user_code import load_hook, local_sources
from mvstride.settings import suggestion

__all__ = [
    "Benchmark",
    "BenchmarkFiles",
    "BenchmarkSource",
    "Item",
    "Measures",
    "Verdict",
    "all_right",
    "benchmarks",
    "find_benchmark",
    "graded",
    "graded_estimate",
    "multiple_choice",
    "open_question",
    "plain",
    "task_mean",
]

SUITES = {"easi8": ("vsi", "mmsi", "mindcube", "viewspatial", "site", "blink", "3dsrbench", "embspatial")}
"""Names that stand for several benchmarks."""


@dataclass(frozen=True)
class Benchmark:
    """A reader and a scoring rule."""

    name: str
    """Names its folder of results: letters, digits and underscores."""
    layout: BenchmarkFiles
    read: Callable[[BenchmarkSource], Iterable[Item]]
    """Turns the rows of its files into questions."""
    rule: Callable[[Sequence[Verdict]], Measures] = plain
    """Turns the graded replies into named measures. The one named "accuracy" is the score."""
    caveat: Callable[[Sequence[Item]], str | None] = lambda items: None
    """What a reader must know of a score on these items, such as why it is not the official one."""
    sampled_by: Callable[[Item], str] = lambda item: item.question
    """`--limit` keeps or drops together the items for which this is the same."""
    instruction: str = "Answer with the letter of the correct option."
    """Follows the question in direct mode."""
    title: str = ""
    """Its name as papers write it."""
    metric: str = "accuracy"
    """What its score is, in words."""
    grader: Callable[[Item, str, bool], Verdict] = graded
    """Judges a reply, given whether it finished within the token limit."""
    weighted_categories: bool = False
    """Whether the rule's weights hold within a category too. Otherwise its questions weigh the same."""
    min_reply_tokens: int = 0
    """The least default limit of a reply, where the benchmark's own prompt asks for reasoning."""
    file: Path | None = None
    """The user's file that defines it. `find_benchmark` fills in this and `user_code`."""
    user_code: Mapping[Path, bytes] = field(default_factory=dict)
    """The source of that file, and of the user's modules that it imports."""

    def grade(self, item: Item, response: str, finished: bool = True) -> bool | None:
        """Whether `response` answers `item` rightly, or None if no answer can be read from it.

        `finished` is false if the token limit cut the response off. The correctness reward grades the same.
        """
        return self.grader(item, response, finished).right


@cache
def benchmarks() -> dict[str, Benchmark]:
    found = pkgutil.walk_packages(__path__, f"{__name__}.")
    modules = (importlib.import_module(module.name) for module in found if not module.ispkg)
    return {module.BENCHMARK.name: module.BENCHMARK for module in modules}


def _from_file(name: str) -> Benchmark:
    benchmark, file = load_hook(name, "BENCHMARK", key="benchmark"), Path(name).expanduser().resolve()
    if not isinstance(benchmark, Benchmark) or not isinstance(benchmark.layout, BenchmarkFiles):
        raise UserError(f"{name}: BENCHMARK must be Benchmark(name, BenchmarkFiles(hub_id, files), read)")
    if not re.fullmatch(r"\w+", str(benchmark.name)) or benchmark.name.lower() in (*benchmarks(), *SUITES):
        raise UserError(
            f"{name}: a benchmark cannot be called {benchmark.name!r}; choose a name of letters, digits and "
            "underscores that no built-in benchmark has"
        )
    layout = replace(benchmark.layout, folder=benchmark.layout.folder or file.parent)
    return replace(benchmark, layout=layout, file=file, user_code=local_sources([file]))


def find_benchmark(name: str) -> Benchmark:
    """The benchmark with this name or hub id, or the `BENCHMARK` of this Python file."""
    if name.endswith(".py"):
        return _from_file(name)
    for benchmark in benchmarks().values():
        if name.lower() in (benchmark.name, (benchmark.layout.hub_id or benchmark.name).lower()):
            return benchmark
    if name.lower() in SUITES:
        raise UserError(f"{name} is a suite; name one of {', '.join(SUITES[name.lower()])}")
    raise UserError(f"unknown benchmark '{name}'; {suggestion(name.lower(), [*benchmarks(), *SUITES])}")
