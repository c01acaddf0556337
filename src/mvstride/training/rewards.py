"""Reward functions: files with TRL's `reward(completions, solution, **columns)`, loaded by path."""

import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from mvstride.errors import UserError
from mvstride.provenance.user_code import load_module
from mvstride.records.record import Record


class Reward:
    def __init__(self, path: str) -> None:
        self.path, self.name = path, Path(path).stem
        if Path(path).suffix != ".py" or not Path(path).is_file():
            raise UserError(f"rewards: {path} is not a Python file (paths count from {Path.cwd()})")
        try:
            module = load_module(f"mvstride_reward_{self.name}", Path(path))
        except (Exception, SystemExit) as error:
            raise UserError(
                f"rewards: {path} failed as it was loaded: {type(error).__name__}: {error}"
            ) from error
        self.function: Any = getattr(module, "reward", None)
        parameters = inspect.signature(self.function).parameters if callable(self.function) else {}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            raise UserError(f"rewards: {path} must define reward(completions, solution, **columns)")

    def __call__(self, arguments: dict[str, list[Any]]) -> np.ndarray:
        """One score for each completion. None, which in TRL means "does not apply", counts as 0."""
        count = len(arguments["completions"])
        try:
            scores = self.function(**arguments)
            scores = list(scores) if isinstance(scores, Iterator) else scores
        except (Exception, SystemExit) as error:
            raise UserError(f"the reward {self.path} {_failure(error, self.path)}") from error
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
    """What happened, at which line of the reward, and where in the code that it called."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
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


def reward_arguments(
    records: Sequence[Record],
    texts: Sequence[str],
    tokens: Sequence[np.ndarray],
    finished: Sequence[bool],
) -> dict[str, list[Any]]:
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
    }
