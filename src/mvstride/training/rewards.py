"""Reward functions: files with TRL's `reward(completions, solution, **columns)`, loaded by path."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mvstride.errors import UserError
from mvstride.provenance.user_code import load_hook
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image, Record, Video

if TYPE_CHECKING:
    from mvstride.batching.encoder import Encoder
    from mvstride.inference.sampler import Rollout


@dataclass(frozen=True)
class TrainerState:
    """How far the run is, under the names that transformers gives it, and the limit of a completion."""

    global_step: int  # the steps that are finished
    max_steps: int
    epoch: float
    max_completion_length: int


@dataclass(frozen=True)
class Group:
    """One prompt's rollouts. `scores` has each reward's by its name, and `rewards` is their weighted sum."""

    rollouts: list["Rollout"]
    texts: list[str]
    scores: dict[str, np.ndarray]
    rewards: np.ndarray

    @property
    def all_equal(self) -> bool:
        return bool(np.ptp(self.rewards) == 0)


def require_open_signature(function: Any, where: str, signature: str) -> None:
    """A hook must take `**others`, since it is given more arguments than it needs."""
    parameters = inspect.signature(function).parameters if callable(function) else {}
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        raise UserError(f"{where} must define {signature}")


@contextmanager
def blaming(kind: str, path: str) -> Iterator[None]:
    """Turns a failure of the user's `kind` of hook into a `UserError` with the line of the file `path`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise UserError(f"the {kind} {path} {_failure(error, path)}") from error


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, since a reward's HTTP client works only in the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async rewards", daemon=True).start()
    return loop


class Reward:
    """The function `reward` of the file at `path`, plain or async."""

    def __init__(self, path: str) -> None:
        self.path, self.name = path, Path(path).stem
        self.function = load_hook(path, "reward", key="rewards")
        require_open_signature(self.function, f"rewards: {path}", "reward(completions, solution, **columns)")

    def __call__(self, arguments: dict[str, Any]) -> np.ndarray:
        """One score for each completion. None, which in TRL means "does not apply", counts as 0."""
        return self.start(arguments)()

    def start(self, arguments: dict[str, Any]) -> Callable[[], np.ndarray]:
        """A function that waits for the scores. An async reward runs meanwhile."""
        with blaming("reward", self.path):
            given = self.function(**arguments)
        count = len(arguments["completions"])
        if inspect.isawaitable(given):
            return asyncio.run_coroutine_threadsafe(self._awaited(given, count), _event_loop()).result
        scores = self._checked(given, count)
        return lambda: scores

    async def _awaited(self, pending: Awaitable[Any], count: int) -> np.ndarray:
        with blaming("reward", self.path):
            given = await pending
        return self._checked(given, count)

    def _checked(self, scores: Any, count: int) -> np.ndarray:
        with blaming("reward", self.path):
            scores = list(scores) if isinstance(scores, Iterator) else scores
        values = _numbers(scores)
        if len(values) != count or not np.isfinite(values).all():
            raise UserError(
                f"{self.path} must return {count} finite numbers in a list, one for each completion, "
                f"but gave the {type(scores).__name__} {str(scores)[:200]}"
            )
        return values


def _numbers(scores: Any) -> np.ndarray:
    """Empty unless `scores` is a sequence of numbers. A dict or a text would give its keys or its digits."""
    if isinstance(scores, Mapping | Set | str | bytes):
        return np.empty(0)
    try:
        return np.array([0 if score is None else float(score) for score in scores])
    except (TypeError, ValueError, RuntimeError):
        return np.empty(0)


def _failure(error: BaseException, path: str) -> str:
    """What happened, at which line of the file, and where in the code that it called."""
    frames = traceback.extract_tb(error.__traceback__)[2:]  # past `blaming` and the function that uses it
    own = [frame for frame in frames if Path(frame.filename).resolve() == Path(path).resolve()]
    where = f" at line {own[-1].lineno}" if own else ""
    if frames and frames[-1:] != own[-1:]:
        where += f" (in {frames[-1].filename}:{frames[-1].lineno})"
    if isinstance(error, SystemExit):
        return f"called sys.exit({'' if error.code is None else repr(error.code)}){where}"
    return f"raised {type(error).__name__}{where}: {str(error)[:500]}"


def load_rewards(paths: Sequence[str]) -> list[Reward]:
    rewards = [Reward(path) for path in paths]
    if len({reward.name for reward in rewards}) < len(rewards):
        raise UserError("rewards: two files have the same name, so their scores could not be told apart")
    return rewards


class _Media(Sequence[Any]):
    """Each completion's images or videos. They are decoded only if a reward looks, and then once."""

    def __init__(self, records: Sequence[Record], kind: type[Image | Video]) -> None:
        self.records, self.kind, self.load = records, kind, cache(load_image)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        parts = (part for turn in self.records[index].prompt for part in turn.parts)
        return [self._decoded(part) for part in parts if isinstance(part, self.kind)]

    def _decoded(self, media: Image | Video) -> Any:
        if isinstance(media, Image):
            return self.load(media)
        return media.source if isinstance(media.source, str) else list(map(self.load, media.source))


def reward_arguments(
    records: Sequence[Record],
    texts: Sequence[str],
    tokens: Sequence[np.ndarray],
    finished: Sequence[bool],
) -> dict[str, Any]:
    """What TRL passes for conversational prompts, and whether each completion ended before the limit.

    `records` has an entry for each completion, and `texts` begin with what the chat template opened.
    """
    names = {name for record in records for name in record.columns}
    return {name: [record.columns.get(name) for record in records] for name in names} | {
        "prompts": [
            [{"role": turn.role, "content": turn.text} for turn in record.prompt] for record in records
        ],
        "completions": [[{"role": "assistant", "content": text}] for text in texts],
        "completion_ids": [reply.tolist() for reply in tokens],
        "completion_finished": [bool(ended) for ended in finished],
        "solution": [record.solution for record in records],
        "meta": [record.meta for record in records],
        "id": [record.id for record in records],
        "images": _Media(records, Image),
        "videos": _Media(records, Video),
    }


@dataclass(frozen=True)
class Scorer:
    """A run's rewards, with the weight of each; with no `weights`, each has 1."""

    rewards: Sequence[Reward]
    weights: Sequence[float]
    encoder: "Encoder"

    def __call__(
        self, records: Sequence[Record], sampled: Sequence[list["Rollout"]], state: TrainerState
    ) -> list[Group]:
        """The group of each record, whose rollouts are in `sampled`."""
        size, rollouts = len(sampled[0]), [rollout for group in sampled for rollout in group]
        texts = [
            self.encoder.reply_prefix_of(record) + self.encoder.decode(rollout.tokens)
            for record, group in zip(records, sampled, strict=True)
            for rollout in group
        ]
        arguments = reward_arguments(
            [record for record in records for _ in range(size)],
            texts,
            [rollout.tokens for rollout in rollouts],
            [rollout.finished for rollout in rollouts],
        )
        started = [reward.start(arguments | {"trainer_state": state}) for reward in self.rewards]
        scores = np.stack([wait() for wait in started]).reshape(-1, len(records), size)
        names, weights = [r.name for r in self.rewards], np.array(self.weights or [1.0] * len(scores))
        return [
            Group(
                group,
                texts[i * size : (i + 1) * size],
                dict(zip(names, scores[:, i], strict=True)),
                weights @ scores[:, i],
            )
            for i, group in enumerate(sampled)
        ]
