"""The supervised objective, for Stage 1 and the cold start: the mean loss over a step's assistant tokens."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from mvstride.batching.encoder import Encoder
from mvstride.batching.planner import plan_rows
from mvstride.batching.rows import Collator, Row
from mvstride.batching.sequence import TokenSequence
from mvstride.records import RecordTable
from mvstride.training.engine import Engine
from mvstride.training.job import Job
from mvstride.training.prefetch import prefetch


class StepRow(NamedTuple):
    row: Row
    last: bool  # of this rank's rows in the step
    weight: float  # of the whole step, over all ranks
    tokens: int  # of the step's records, before any sharing


@dataclass(frozen=True)
class _Rows:
    """Lists one rank's rows, step after step, as tasks that decode their images."""

    records: RecordTable
    indices: Callable[[int], np.ndarray]
    steps: range
    encoder: Encoder
    collate: Collator
    rank: int
    ranks: int
    row_tokens: int

    def __call__(self) -> Iterator[Callable[[], StepRow]]:
        for step in self.steps:
            sequences = [
                self.encoder.conversation(record) for record in self.records.take(self.indices(step))
            ]
            totals = sum(float(s.weights.sum()) for s in sequences), sum(map(len, sequences))
            rows = plan_rows([sequence.inputs for sequence in sequences], self.ranks, self.row_tokens)[
                self.rank
            ]
            for number, members in enumerate(rows, 1):
                yield partial(self._build, [sequences[i] for i in members], number == len(rows), *totals)

    def _build(self, sequences: list[TokenSequence], last: bool, weight: float, tokens: int) -> StepRow:
        return StepRow(self.collate(sequences), last, weight, tokens)


class Supervised:
    def __init__(self, job: Job, engine: Engine, steps: range) -> None:
        self.job, self.engine = job, engine
        self.rows = self._rows(job.records, job.order.records, steps)

    def _rows(
        self, records: RecordTable, indices: Callable[[int], np.ndarray], steps: range
    ) -> Iterator[StepRow]:
        policy, ranks, recipe = self.engine.policy, self.engine.ranks, self.job.recipe
        rows = _Rows(
            records,
            indices,
            steps,
            policy.encoder,
            policy.collate,
            ranks.index,
            ranks.count,
            recipe.row_tokens,
        )
        return prefetch(rows, recipe.dataloader_num_workers, ranks.device)

    def _loss(self, row: Row) -> torch.Tensor:
        row = row.to(self.engine.ranks.device)
        return -(self.engine.log_probs(row) * row.target_weights).sum()

    def train(self, step: int) -> dict[str, float]:
        while True:
            row, last, weight, tokens = next(self.rows)
            self.engine.add(self._loss(row) / weight, last=last)
            if last:
                return self.engine.update() | {"tokens": tokens, "target_tokens": weight}

    @torch.no_grad()
    def validate(self, records: RecordTable) -> dict[str, float]:
        order = self.job.eval_order(records)
        loss, total = torch.zeros((), device=self.engine.ranks.device), 0.0
        for row, last, weight, _ in self._rows(records, order.records, range(1, order.steps_per_epoch + 1)):
            loss += self._loss(row)
            total += weight * last
        return {"eval_loss": self.engine.ranks.sum(loss).item() / total}
