"""DAPO's penalty for overlong replies: from 0 to -1 over the last fifth of `max_completion_length`."""

from typing import Any

PENALISED_SHARE = 0.2


def reward(completion_ids: list[list[int]], trainer_state: Any, **columns: Any) -> list[float]:
    limit = trainer_state.max_completion_length
    return [min(0.0, (limit - len(ids)) / (PENALISED_SHARE * limit) - 1) for ids in completion_ids]
