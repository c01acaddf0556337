"""Reward functions: files with TRL's `reward(completions, solution, **columns)`, loaded by path."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mvstride.errors import UserError
from mvstride.records.record import Record


class Reward:
    def __init__(self, path: str) -> None:
        self.path, self.name = path, Path(path).stem
        spec = importlib.util.spec_from_file_location(f"mvstride_reward_{self.name}", path)
        if spec is None or spec.loader is None or not Path(path).is_file():
            raise UserError(f"rewards: {path} is not a Python file (paths count from {Path.cwd()})")
        self.digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.function: Any = getattr(module, "reward", None)
        parameters = inspect.signature(self.function).parameters if callable(self.function) else {}
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            raise UserError(f"rewards: {path} must define reward(completions, solution, **columns)")

    def __call__(self, arguments: dict[str, list[Any]]) -> np.ndarray:
        """One score for each completion. None, which in TRL means "does not apply", counts as 0."""
        scores = self.function(**arguments)
        try:
            values = np.array([0 if score is None else float(score) for score in scores])
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) != len(arguments["completions"]) or not np.isfinite(values).all():
            count = len(arguments["completions"])
            raise UserError(f"{self.path} must return {count} finite numbers, but gave {str(scores)[:200]}")
        return values


def load_rewards(paths: Sequence[str]) -> list[Reward]:
    rewards = [Reward(path) for path in paths]
    if len({reward.name for reward in rewards}) < len(rewards):
        raise UserError("rewards: two files have the same name, so their scores could not be told apart")
    return rewards


def reward_arguments(
    records: Sequence[Record], texts: Sequence[str], tokens: Sequence[np.ndarray]
) -> dict[str, list[Any]]:
    """What TRL passes for conversational prompts. `records` has an entry for each completion."""
    names = {name for record in records for name in record.columns}
    return {name: [record.columns.get(name) for record in records] for name in names} | {
        "prompts": [
            [{"role": turn.role, "content": turn.text} for turn in record.prompt] for record in records
        ],
        "completions": [[{"role": "assistant", "content": text}] for text in texts],
        "completion_ids": [reply.tolist() for reply in tokens],
        "solution": [record.solution for record in records],
        "meta": [record.meta for record in records],
        "id": [record.id for record in records],
    }
