"""Draft, decide, measure: a hook in the shared sampler, so a reply with a tool call is still one pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.geoug.gate import trace
from mvstride.geoug.measuring import ToolResult, intrinsics_of, run_call
from mvstride.geoug.providers import DepthProvider
from mvstride.inference.generator import Generator
from mvstride.inference.sampler import Rollout
from mvstride.records.record import Record

LOOKBACK = 24  # tokens before the marker, within which a draft starts


@dataclass(frozen=True)
class Attempt:
    """A gated reply, parsed. `draft_at` and `gate_at` index its tokens, and are None without a marker."""

    text: str
    finished: bool
    draft: str | None = None
    probability: float | None = None
    """Of generating; None where the gate's token is neither word."""
    generated: bool = False
    forced: bool = False
    result: ToolResult | None = None
    draft_at: int | None = None
    gate_at: int | None = None


def gate_tokens(encoder: Encoder) -> tuple[int, int, int]:
    """The marker, yes and no. Each must be one token, so that one softmax gives the decision."""
    marker, yes, no = map(encoder.encode, (trace.MARKER, trace.YES, trace.NO))
    ends = [encoder.encode(words)[-1:] for words in (trace.ASK, trace.AWAIT)]
    if max(map(len, (marker, yes, no))) > 1 or ends != [marker] * 2:
        raise UserError(
            f"gated reasoning needs a tokenizer with one token each for {trace.MARKER!r}, {trace.YES!r} and "
            f"{trace.NO!r}, and this model's has not"
        )
    return marker[0], yes[0], no[0]


class DepthToolController:
    """The sampler's tool hook. At a first marker it may force the gate; at the second it runs the call.

    `gates` gives the mode of each rollout of a prompt. Depth is asked for only once a reply needs it.
    """

    def __init__(
        self,
        encoder: Encoder,
        records: Sequence[Record],
        provider: DepthProvider | None,
        gates: Sequence[trace.Gate],
    ) -> None:
        self.encoder, self.records, self.provider, self.gates = encoder, records, provider, gates
        self.pause, self.yes, self.no = gate_tokens(encoder)
        self.results: dict[tuple[int, int], ToolResult] = {}

    def __call__(self, paused: list[tuple[int, int, np.ndarray]], first: int = 0) -> list[Sequence[int]]:
        """Prompts count from `records[first]`."""
        inserts: list[Sequence[int]] = [() for _ in paused]
        calls, forced = {}, {"always": [self.yes], "never": [self.no]}
        for place, (prompt, rollout, tokens) in enumerate(paused):
            markers = np.flatnonzero(tokens == self.pause)
            if len(markers) == 1:
                inserts[place] = forced.get(self.gates[rollout], ())
            elif len(markers) == 2 and tokens[markers[0] + 1] == self.yes:
                text = self.encoder.decode(tokens[markers[0] + 2 :]).removesuffix(trace.MARKER)
                calls[place] = first + prompt, rollout, text.removesuffix(trace.AWAIT.strip(trace.MARKER))
        if calls:
            assert self.provider, "only the mode `never` needs no depth"
            depths = self.provider.depths([self.records[index] for index, _, _ in calls.values()])
            for (place, (index, rollout, text)), depth in zip(calls.items(), depths, strict=True):
                result = run_call(text, depth, intrinsics_of(self.records[index], depth))
                self.results[index, rollout] = result
                inserts[place] = self.encoder.encode(f" {result.text}")
        return inserts

    def read(self, index: int, number: int, rollout: Rollout) -> Attempt:
        """Rollout `number` of record `index`, once it has ended."""
        tokens, decode = rollout.tokens, self.encoder.decode
        text = self.encoder.reply_prefix_of(self.records[index]) + decode(tokens)
        if not len(markers := np.flatnonzero(tokens[:-1] == self.pause)):
            return Attempt(text, rollout.finished)
        gate = int(markers[0]) + 1
        chosen = math.exp(rollout.log_probs[gate])
        tails = {start: decode(tokens[start:gate]) for start in range(gate - 1, max(-1, gate - LOOKBACK), -1)}
        starts = (
            start
            for word in (trace.DRAFT, trace.ASK)
            for start, tail in tails.items()
            if word.strip() in tail
        )
        return Attempt(
            text,
            rollout.finished,
            draft=trace.draft_in(decode(tokens[:gate])),
            probability={self.yes: chosen, self.no: 1 - chosen}.get(tokens[gate]),
            generated=bool(tokens[gate] == self.yes),
            forced=not rollout.drawn[gate],
            result=self.results.pop((index, number), None),
            draft_at=next(starts, gate - 1),
            gate_at=gate,
        )


@dataclass
class _OffsetHook:
    """The controller as a hook for a chunk of prompts that begins at its record `first`."""

    controller: DepthToolController
    first: int
    pause: int

    def __call__(self, paused: list[tuple[int, int, np.ndarray]]) -> list[Sequence[int]]:
        return self.controller(paused, self.first)


def reason(
    generator: Generator,
    records: Sequence[Record],
    provider: DepthProvider | None,
    gate: trace.Gate,
    *,
    max_new_tokens: int,
    temperature: float = 0.0,
    samples: int = 1,
    seed: int = 0,
) -> Iterator[tuple[int, list[Attempt]]]:
    """Yield (index, attempts) as records finish. Inserted results count towards `max_new_tokens`."""
    controller = DepthToolController(generator.policy.encoder, records, provider, [gate] * samples)
    for index, rollouts in generator.sample(
        records,
        max_new_tokens,
        temperature,
        samples,
        seed,
        lambda first: _OffsetHook(controller, first, controller.pause),
    ):
        yield index, [controller.read(index, number, rollout) for number, rollout in enumerate(rollouts)]
