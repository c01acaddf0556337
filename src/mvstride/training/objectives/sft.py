"""The supervised objective, for Stage 1 and the cold start: the mean loss over a step's assistant tokens."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from mvstride.batching.collator import Collator, PackedBatch
from mvstride.batching.encoder import Encoder
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Keep, Pixels, TokenSequence
from mvstride.records import Record, RecordTable
from mvstride.training.engines.base import Engine
from mvstride.training.job import TrainingJob
from mvstride.training.objectives.prefetch import prefetch
from mvstride.training.objectives.recurring import recurring

# A step of up to this many rows, before any sharing, goes to one worker, so that no other tokenises it.
FEW_ROWS = 6
# Opening a small picture's file takes longer than a small model needs for it, so a worker keeps its pixels.
SMALL_PIXELS_BYTES, SMALL_PIXELS_KEPT = 2**15, 2**14


class StepRow(NamedTuple):
    row: PackedBatch
    last: bool  # of this rank's rows in the step
    weight: float  # of the whole step, over all ranks
    tokens: int  # of the step's records, before any sharing
    extra: Any = None


@dataclass(frozen=True)
class StepRecords:
    """A step's records, over all ranks."""

    number: int
    records: list[Record]
    sequences: list[TokenSequence]


Extra = Callable[[StepRecords, list[int], PackedBatch], Any]
"""Prepares more of a row, in the data worker, given which of the step's records it holds."""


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
    extra: Extra | None
    recurring: np.ndarray
    small_pixels: dict[int, Pixels] = field(default_factory=dict)

    def __call__(self) -> Iterator[Callable[[], list[StepRow]]]:
        for number in self.steps:
            if self.records.tokens[self.indices(number)].sum() <= FEW_ROWS * self.ranks * self.row_tokens:
                yield partial(self._whole_step, number)
            else:
                yield from self._row_tasks(number)

    def _whole_step(self, number: int) -> list[StepRow]:
        return [row for task in self._row_tasks(number) for row in task()]

    def _row_tasks(self, number: int) -> Iterator[Callable[[], list[StepRow]]]:
        records = self.records.take(indices := self.indices(number))
        step = StepRecords(number, records, list(map(self._encode, records, self.recurring[indices])))
        totals = sum(float(s.weights.sum()) for s in step.sequences), sum(map(len, step.sequences))
        rows = plan_rows([s.inputs for s in step.sequences], self.ranks, self.row_tokens)[self.rank]
        for place, members in enumerate(rows, 1):
            yield partial(self._build, step, members, place == len(rows), *totals)

    def _encode(self, record: Record, again: bool) -> TokenSequence:
        sequence = self.encoder.conversation(record)
        sequence = replace(sequence, weights=sequence.weights * np.float32(record.loss_weight))
        return sequence.keeping(Keep.RUN) if again else sequence

    def _build(
        self, step: StepRecords, members: list[int], last: bool, weight: float, tokens: int
    ) -> list[StepRow]:
        decoded = dict[int, Pixels]()
        row = self.collate([step.sequences[index] for index in members], ChainMap(decoded, self.small_pixels))
        for key, pixels in decoded.items():
            size = sum(tensor.nbytes for tensor in pixels.values())
            if size <= SMALL_PIXELS_BYTES and len(self.small_pixels) < SMALL_PIXELS_KEPT:
                self.small_pixels[key] = pixels
        return [StepRow(row, last, weight, tokens, self.extra and self.extra(step, members, row))]


class Supervised:
    """`steps` are those still to run. A subclass may add a loss in `losses`, and prepare it with `extra`."""

    def __init__(self, job: TrainingJob, engine: Engine, steps: range, extra: Extra | None = None) -> None:
        self.job, self.engine, self.extra = job, engine, extra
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
            self.extra,
            recurring(self.job, records, policy, ranks.count),
        )
        return chain.from_iterable(prefetch(rows, recipe.dataloader_num_workers, ranks.device))

    def losses(self, item: StepRow) -> tuple[torch.Tensor, torch.Tensor | float]:
        """The row's summed text loss, and its share of any other loss of the step."""
        row = item.row.to(self.engine.ranks.device)
        return -(self.engine.log_probs(row) * row.target_weights).sum(), 0.0

    def train(self, step: int) -> dict[str, float]:
        while True:
            item = next(self.rows)
            text, other = self.losses(item)
            self.engine.add(text / (item.weight or 1) + other, last=item.last)
            if item.last:
                counts = {"tokens": item.tokens, "target_tokens": item.weight}
                return self.engine.update() | counts | {"text_tokens": self.job.text_tokens[step]}

    @torch.no_grad()
    def validate(self, records: RecordTable) -> dict[str, float]:
        order = self.job.eval_order(records)
        loss, total = torch.zeros((), device=self.engine.ranks.device), 0.0
        for item in self._rows(records, order.records, range(1, order.steps_per_epoch + 1)):
            loss += self.losses(item)[0]
            total += item.weight * item.last
        return {"eval_loss": self.engine.ranks.sum(loss).item() / total} if total else {}
