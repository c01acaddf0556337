"""The best checkpoint by a validation metric. The scores are those in metrics.jsonl."""

import math
from collections.abc import Iterable, Mapping

from mvstride.errors import UserError
from mvstride.training.recipe import Recipe


class Best:
    """Every rank has one, with the same scores."""

    def __init__(self, recipe: Recipe) -> None:
        self.metric, self._sign = recipe.best_metric or ("", 0)
        self.scores: dict[int, float] = {}

    def recall(self, lines: Iterable[Mapping[str, float]]) -> None:
        """Take in what earlier launches logged of the steps that are still saved."""
        for line in lines:
            if self.metric in line:
                self.add(int(line["step"]), line)

    def add(self, step: int, results: Mapping[str, float]) -> None:
        if self.metric not in results:
            raise UserError(
                f"metric_for_best_model: validation gives no {self.metric}; it gives {', '.join(results)}"
            )
        self.scores = self.scores | {step: results[self.metric]}  # a new dict, since a writer may be reading

    def among(self, steps: Iterable[int]) -> int | None:
        """The step with the best score, and of equal ones the earliest."""
        scores = self.scores
        scored = [step for step in sorted(steps) if math.isfinite(scores.get(step, math.nan))]
        return max(scored, key=lambda step: self._sign * scores[step], default=None)
