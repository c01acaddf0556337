"""Replies on the host: those being written, and the recent ones from which drafts are made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from mvstride.batching.sequence import TokenSequence

DRAWN = -1  # in place of an inserted token
RECENT_TOKENS = 2**16


@dataclass(frozen=True)
class Rollout:
    """Sampled tokens, with the stop token if `finished`, and their log-probabilities at the temperature."""

    tokens: np.ndarray
    log_probs: np.ndarray
    finished: bool
    drawn: np.ndarray
    """False for each token that a `ToolHook` inserted. Its log-probability is the model's all the same."""
    passes: int | None = None
    """The passes through the decoder that gave it tokens, the prefill included. vLLM does not count them."""


def tokens_per_pass(rollouts: Sequence[Rollout]) -> float:
    """Of the rollout that took the most passes, and so kept the others waiting."""
    passes, tokens = max((r.passes or len(r.tokens), -len(r.tokens)) for r in rollouts)
    return -tokens / passes


@dataclass(frozen=True)
class DecodeSettings:
    """`rollouts` replies to a prompt, of up to `limit` tokens.

    A reply that draws the token `pause` is marked, so that the caller can `insert` what follows it.
    """

    rollouts: int
    limit: int
    temperature: float
    pause: int | None = None
    top_p: float = 1.0


class RecentReplies:
    """The newest finished replies, each token with the random number that drew it.

    They decide the drafts and how many prompts run at once. In bf16 the shape of a pass changes its rounding,
    so a run resumes exactly only if its checkpoint holds them.
    """

    def __init__(self) -> None:
        self.tokens, self.lengths = np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.uniforms = np.zeros(0, np.float32)

    def add(self, tokens: np.ndarray, uniforms: np.ndarray, lengths: np.ndarray) -> None:
        """`tokens` and `uniforms` hold replies of these `lengths`, one after another."""
        lengths = np.concatenate([self.lengths, lengths], dtype=np.int32)
        self.lengths = lengths[lengths[::-1].cumsum()[::-1] - lengths < RECENT_TOKENS]
        kept = slice(-int(self.lengths.sum()), None)
        self.tokens = np.concatenate([self.tokens, tokens], dtype=np.int32)[kept]
        self.uniforms = np.concatenate([self.uniforms, uniforms])[kept]

    def expected_slots(self, limit: int) -> int:
        """The slots to set aside for a rollout. Short replies end before long ones need their room."""
        if not len(self.lengths):
            return -(-limit // 8)
        longest_first = np.sort(self.lengths)[::-1]
        peak = (longest_first * np.arange(1, len(longest_first) + 1)).max() / len(longest_first)
        return int(min(1.25 * peak, longest_first[0], limit))

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Later replies do not change it."""
        return {name: torch.from_numpy(values) for name, values in vars(self).items()}

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self.tokens, self.lengths, self.uniforms = (
            state[name].numpy() for name in ("tokens", "lengths", "uniforms")
        )

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """The replies that finish within this are forgotten after it."""
        state = self.state_dict()
        try:
            yield
        finally:
            self.load_state_dict(state)


class Replies:
    """The replies in progress. A prompt has one of `seats` until it is finished.

    Reply number `seat * rollouts + rollout` is a line of each array.
    """

    def __init__(self, seats: int, settings: DecodeSettings, is_stop: np.ndarray) -> None:
        self.settings, self.rollouts, self.limit = settings, settings.rollouts, settings.limit
        self.is_stop, self.free_seats = is_stop, list(range(seats))[::-1]
        self.prompt_index, self.prompt_length, self.position = np.zeros((3, seats), np.int64)
        shape = (seats * self.rollouts, self.limit)
        self.tokens, self.inserted = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        self.uniforms, self.log_probs = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.length, self.passes = np.zeros((2, shape[0]), np.int64)
        self.done = np.ones(shape[0], bool)

    def of(self, seats: np.ndarray | int) -> np.ndarray:
        """The replies' numbers, with a further dimension for the rollouts."""
        return np.asarray(seats)[..., None] * self.rollouts + np.arange(self.rollouts)

    def start(self, index: int, prompt: TokenSequence, seed: Sequence[int]) -> int:
        """Seat the caller's prompt number `index`."""
        seat = self.free_seats.pop()
        self.prompt_index[seat], self.prompt_length[seat] = index, len(prompt)
        self.position[seat], own = prompt.next_position, self.of(seat)
        if self.settings.temperature:
            self.uniforms[own] = np.random.default_rng(seed).random((self.rollouts, self.limit), np.float32)
        self.length[own], self.passes[own], self.done[own], self.inserted[own] = 0, 0, False, DRAWN
        return seat

    def labels(self, replies: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
        """The cache's labels for the tokens at `steps` of these replies."""
        return replies % self.rollouts * self.limit + steps

    def slots_needed(self, seats: np.ndarray, ahead: int) -> np.ndarray:
        """By each of these prompts, once its unfinished replies have `ahead` more tokens."""
        own = self.of(seats)
        tokens = np.minimum(self.length[own] + ahead, self.limit) * ~self.done[own]
        return self.prompt_length[seats] + tokens.sum(1)

    def extend(
        self, replies: np.ndarray, tokens: np.ndarray, log_probs: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each reply gains `counts` of its line of `tokens`, or fewer if it stops or pauses before.

        Returns how many each has gained, and the replies that have paused.
        """
        offsets, lines = np.arange(tokens.shape[1]), np.arange(len(replies))
        steps = np.minimum(self.length[replies, None] + offsets, self.limit - 1)
        pauses = (tokens == self.settings.pause) & (self.inserted[replies[:, None], steps] == DRAWN)
        stops = self.is_stop[tokens]
        last = (stops | pauses | (offsets == counts[:, None] - 1)).argmax(1)
        line, offset = np.nonzero(offsets <= last[:, None])
        self.tokens[replies[line], steps[line, offset]] = tokens[line, offset]
        self.log_probs[replies[line], steps[line, offset]] = log_probs[line, offset]
        self.length[replies] += last + 1
        self.done[replies] = done = stops[lines, last] | (self.length[replies] == self.limit)
        return last + 1, replies[pauses[lines, last] & ~done]

    def written(self, reply: int) -> np.ndarray:
        return self.tokens[reply, : self.length[reply]].astype(np.int64)

    def insert(self, reply: int, tokens: Sequence[int]) -> None:
        """The reply goes on with these tokens, in place of those that it would draw."""
        room = self.inserted[reply, self.length[reply] :][: len(tokens)]
        room[:] = tokens[: len(room)]

    def finish(self, seats: np.ndarray, recent: RecentReplies) -> list[tuple[int, list[Rollout]]]:
        """Free these seats, and return each one's prompt index and rollouts."""
        own = self.of(seats).ravel()
        used = np.arange(self.limit) < self.length[own, None]
        recent.add(self.tokens[own][used], self.uniforms[own][used], self.length[own])
        self.free_seats += seats.tolist()
        return [(int(self.prompt_index[seat]), list(map(self._rollout, self.of(seat)))) for seat in seats]

    def _rollout(self, reply: int) -> Rollout:
        tokens = self.written(reply)
        log_probs, inserted = self.log_probs[reply, : len(tokens)], self.inserted[reply, : len(tokens)]
        finished = bool(self.is_stop[tokens[-1]])
        return Rollout(tokens, log_probs.copy(), finished, inserted == DRAWN, int(self.passes[reply]))
