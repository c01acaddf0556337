"""A reward that differs within nearly every group of a random model, so that no update is skipped."""

from typing import Any


def reward(completion_ids: list[list[int]], **columns: Any) -> list[float]:
    return [float(sum(tokens) % 1009) for tokens in completion_ids]
