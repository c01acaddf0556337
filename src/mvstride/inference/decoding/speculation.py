"""Drafts for speculative decoding: how many tokens each reply should guess in the next pass, and which.

Every decision follows from the tokens alone, never from a clock, so that a run repeats exactly.
"""

import string
from dataclasses import dataclass

import numpy as np

from mvstride.batching.sequence import TokenSequence
from mvstride.inference.decoding.cache import cache_shape, ranks_within
from mvstride.inference.decoding.ngrams import CONTEXT, OWN, SHARED, NgramTable, contexts_before
from mvstride.inference.decoding.replies import DRAWN, RecentReplies, Replies
from mvstride.models.policy import Policy

LONGEST_DRAFT = 11
LEAST_CHANCE = 0.02
LEAST_GAIN = 1.1  # over a plain pass, which needs no drafting and, on a GPU, no host sync
LONGEST_REST = 32  # passes
MOST_TOKENS = 1024  # in a pass; their logits take memory
LEARNED_AT_ONCE = 2048  # recent tokens
GPU_OVERHEAD = 400  # an H100 computes about this many tokens in the time that it reads the weights
GRAPH_TOKENS = 256
CPU_OVERHEAD = 8  # likewise
PYTHON_FLOPS = 2e7  # what a CPU could compute while Python dispatches one layer


def pass_overhead(policy: Policy, slots: int) -> float:
    """What a pass costs whatever it computes, in tokens. Each of them attends to about `slots` others."""
    if policy.device.type == "cuda":
        return GPU_OVERHEAD
    layers, _, width = cache_shape(policy.model.config)
    weights = sum(
        p.numel() for part in (policy.decoder.layers, policy.model.lm_head) for p in part.parameters()
    )
    attention = layers * policy.model.config.get_text_config().num_attention_heads * width * slots
    return CPU_OVERHEAD + PYTHON_FLOPS * (layers + 2) / (2 * weights + 8 * attention)


def token_classes(policy: Policy) -> np.ndarray:
    """The vocabulary, with the token of 0 in the place of each digit's."""
    classes = np.arange(policy.model.config.get_text_config().vocab_size)
    digits = [policy.encoder.encode(digit)[-1] for digit in string.digits]
    classes[digits] = digits[0]
    return classes


def graph_widths(rows: int, rollouts: int) -> tuple[int, int]:
    """The tokens a row in the two graphs that a shape of cache has: the plain one, and one for drafts."""
    # The compiler would make a single token a case apart.
    return max(rollouts, 3 - rows), rollouts * int(np.clip(GRAPH_TOKENS // (rows * rollouts), 2, 8))


@dataclass(frozen=True)
class Drafts:
    """A reply's guesses are the first `counts` of its line of `tokens`. A graph has `width` places a row."""

    tokens: np.ndarray
    counts: np.ndarray
    width: int | None = None


class Speculator:
    """Drafts from recent replies, and from each prompt's own text and rollouts.

    While drafts do not pay, it rests for ever longer stretches: `resting` counts the passes left.
    """

    def __init__(
        self, replies: Replies, recent: RecentReplies, classes: np.ndarray, overhead: float, most_tokens: int
    ) -> None:
        """The call will draw up to `most_tokens`, which bounds the work spent on `recent`."""
        self.replies, self.overhead = replies, overhead
        self.resting = self._rest = 0
        self._learned = np.zeros_like(replies.length)
        count = min(len(recent.tokens), 2 * most_tokens)
        self.table = NgramTable(count + most_tokens, classes)
        steps = ranks_within(np.arange(len(recent.lengths)).repeat(recent.lengths))
        for start in range(len(steps) - count, len(steps), LEARNED_AT_ONCE):
            places = np.arange(start, min(start + LEARNED_AT_ONCE, len(steps)))
            contexts = contexts_before(recent.tokens, places, steps[places])
            self.table.learn(contexts, recent.uniforms[places], places, recent.tokens[places], SHARED)

    def start(self, seat: int, prompt: TokenSequence) -> None:
        self._learned[self.replies.of(seat)] = 0
        text = prompt.tokens[prompt.keys >= 0]
        places, index = np.arange(len(text)), np.full(len(text), self.replies.prompt_index[seat])
        self.table.learn(contexts_before(text, places, places), 0 * places, index, text, OWN, drawn=False)

    def wake(self) -> None:
        self.resting = self._rest = 0

    def learn(self) -> None:
        """From the tokens that the replies have gained since the last call."""
        replies = self.replies
        reply = np.arange(len(self._learned)).repeat(replies.length - self._learned)
        steps = self._learned[reply] + ranks_within(reply)
        self._learned[:] = replies.length
        self.table.learn(
            contexts_before(replies.tokens.ravel(), reply * replies.limit + steps, steps),
            replies.uniforms[reply, steps],
            replies.prompt_index[reply // replies.rollouts],
            replies.tokens[reply, steps],
        )

    def draft(self, live: np.ndarray, rows: np.ndarray, graph_rows: int | None) -> Drafts | None:
        """For the replies `live`, which lie in these `rows`. None if a plain pass is as good.

        A graph has `graph_rows` rows of a fixed width, and costs the same however many places are filled.
        """
        if self.resting > 0:
            return None
        self.learn()
        if graph_rows:
            drafts, gain = self._for_graph(live, rows, graph_rows)
        else:
            drafts, gain = self._for_any_shape(live)
        if gain < LEAST_GAIN:
            self.resting = self._rest = min(2 * self._rest or 1, LONGEST_REST)
            return None
        self.wake()
        return drafts

    def _for_any_shape(self, live: np.ndarray) -> tuple[Drafts, float]:
        """The likeliest guesses, as many as give the most accepted tokens for their cost."""
        plain = len(live) / (self.overhead + len(live))
        tokens, chances = self._guess(live, LONGEST_DRAFT, max(plain, LEAST_CHANCE))
        order = np.argsort(-chances, axis=None, kind="stable")[: max(0, MOST_TOKENS - len(live))]
        accepted = len(live) + np.append(0, chances.flat[order]).cumsum()
        rates = accepted / (self.overhead + len(live) + np.arange(len(accepted)))
        counts = np.bincount(order[: rates.argmax()] // chances.shape[1], minlength=len(live))
        return Drafts(tokens, counts), rates.max() / plain

    def _for_graph(self, live: np.ndarray, rows: np.ndarray, graph_rows: int) -> tuple[Drafts, float]:
        """The likeliest guesses of each row fill its spare places, in the better of the two graphs."""
        widths, in_row = graph_widths(graph_rows, self.replies.rollouts), np.bincount(rows)
        depth = min(LONGEST_DRAFT, 2 * (widths[1] // in_row[rows].min() - 1))
        tokens, chances = self._guess(live, depth, LEAST_CHANCE)
        line, offset = np.nonzero(chances)
        order = np.lexsort((-chances[line, offset], rows[line]))
        line, offset = line[order], offset[order]
        place = in_row[rows[line]] + ranks_within(rows[line])
        rates = [
            (len(live) + chances[line, offset][place < width].sum()) / (self.overhead + graph_rows * width)
            for width in widths
        ]
        width = widths[int(np.argmax(rates))]
        plain = len(live) / (self.overhead + graph_rows * widths[0])
        counts = np.bincount(line[place < width], minlength=len(live))
        return Drafts(tokens, counts, width), max(rates) / plain

    def _guess(self, live: np.ndarray, depth: int, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Up to `depth` tokens for each reply, and each one's chance of acceptance, or 0 below `least`."""
        replies, length = self.replies, self.replies.length[live]
        text, chances = np.zeros((len(live), CONTEXT + depth), np.int64), np.zeros((len(live), depth))
        text[:, :CONTEXT] = contexts_before(replies.tokens.ravel(), live * replies.limit + length, length)
        steps = length[:, None] + np.arange(depth)
        ahead = live[:, None], np.minimum(steps, replies.limit - 1)
        uniforms, inserted = replies.uniforms[ahead], replies.inserted[ahead]
        prompts, chance = replies.prompt_index[live // replies.rollouts], np.ones(len(live))
        for offset in range(depth):
            tokens, right = self.table.predict(
                text[:, offset : offset + CONTEXT], uniforms[:, offset], prompts
            )
            drawn = inserted[:, offset] == DRAWN
            text[:, CONTEXT + offset] = tokens = np.where(drawn, tokens, inserted[:, offset])
            chance = np.where(drawn, chance * right, chance)
            # Nothing is drawn after a reply's last token, so the decoder need not read it.
            chance[(chance < least) | replies.is_stop[tokens] | (steps[:, offset] >= replies.limit - 1)] = 0
            if not chance.any():
                break
            chances[:, offset] = chance
        return text[:, CONTEXT:], chances
