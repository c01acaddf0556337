"""Predicts a reply's next token from those before it, and says how likely the prediction is to be right.

A hash table holds, for each context seen, the token that has most often followed it. There are several kinds
of context. Some include the random number that will draw the token: in like contexts, like numbers draw the
same token, so even a random choice between wordings can be foreseen.
"""

import numpy as np

# A kind of context: its last tokens, the bins of the random number, whether the prompt must be the same, and
# whether all digits count as one token. A chain's numbers seldom recur, but the words around them do.
KINDS = np.array(
    [
        *((12, 1, 0, 1), (6, 1, 0, 1), (3, 1, 0, 1), (1, 1, 0, 0)),
        *((8, 8, 0, 1), (4, 32, 0, 1), (2, 16, 0, 1), (2, 64, 0, 1), (1, 32, 0, 0)),
        (4, 1, 1, 0),
    ]
)
ORDERS, BINS, OWN_PROMPT, ANY_DIGIT = KINDS.T
CONTEXT = int(ORDERS.max())
EVERY, SHARED, OWN = np.arange(len(KINDS)), np.flatnonzero(OWN_PROMPT == 0), np.flatnonzero(OWN_PROMPT)
COUNTED = 6  # sightings of a context; more than these add no confidence
PRIOR_TRIALS = 3
FEWEST_BITS, MOST_BITS = 12, 19

_ODD = np.random.default_rng(0).integers(-(2**63), 2**63, (CONTEXT + 3, len(KINDS))) | 1
_BY_TOKEN = _ODD[:CONTEXT] * (np.arange(CONTEXT, 0, -1)[:, None] <= ORDERS)
_BY_CLASS, _BY_TOKEN = _BY_TOKEN * ANY_DIGIT, _BY_TOKEN * (1 - ANY_DIGIT)
_BY_BIN, _BY_PROMPT, _BY_KIND = _ODD[CONTEXT], _ODD[CONTEXT + 1] * OWN_PROMPT, _ODD[CONTEXT + 2]


class NgramTable:
    """It has room for about `tokens` tokens; later contexts push out earlier ones.

    `classes` maps every digit to one token, and any other token to itself.
    Its methods take (n, CONTEXT) `contexts`, and for each the next draw's random number and the prompt's.
    """

    def __init__(self, tokens: int, classes: np.ndarray) -> None:
        self.classes = np.append(classes, -1)  # the last is for the padding before a text
        self.bits = int(np.clip((4 * tokens).bit_length(), FEWEST_BITS, MOST_BITS))
        self.keys = np.zeros(1 << self.bits, np.int64)
        # `lead` is by how many sightings `token` leads all others, as in Boyer and Moore's majority vote.
        self.token, self.lead, self.seen, self.state = np.zeros((4, 1 << self.bits), np.int32)
        # How often a prediction was right, by its cell's `state`: its kind, sightings and lead.
        _, seen, lead = np.indices((len(KINDS), COUNTED + 1, COUNTED + 1)).reshape(3, -1)
        self.hits, self.trials = PRIOR_TRIALS * lead / (seen + 2), np.full(len(seen), float(PRIOR_TRIALS))
        self.chances = self.hits / self.trials

    def _look_up(
        self, contexts: np.ndarray, uniforms: np.ndarray, prompts: np.ndarray, kinds: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """For each context and kind: its key, its cell, whether it was seen, and the cell's state, or 0."""
        keys = contexts @ _BY_TOKEN + self.classes[contexts] @ _BY_CLASS + _BY_KIND
        keys += (uniforms[:, None] * BINS).astype(np.int64) * _BY_BIN + prompts[:, None] * _BY_PROMPT
        keys = keys if kinds is EVERY else keys[:, kinds]
        cells = (keys >> (64 - self.bits)) & (len(self.keys) - 1)
        known = self.keys[cells] == keys
        return keys, cells, known, self.state[cells] * known

    def predict(
        self, contexts: np.ndarray, uniforms: np.ndarray, prompts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest next tokens, and the chance of each."""
        _, cells, _, states = self._look_up(contexts, uniforms, prompts, EVERY)
        chances = self.chances[states]
        best = np.arange(len(cells)), chances.argmax(1)
        return self.token[cells[best]], chances[best]

    def learn(
        self,
        contexts: np.ndarray,
        uniforms: np.ndarray,
        prompts: np.ndarray,
        tokens: np.ndarray,
        kinds: np.ndarray = EVERY,
        *,
        drawn: bool = True,
    ) -> None:
        """`tokens` followed the contexts. Those that were `drawn` also show how good the predictions are."""
        keys, cells, known, states = (a.ravel() for a in self._look_up(contexts, uniforms, prompts, kinds))
        tokens = tokens.repeat(len(kinds))
        if drawn:
            self.trials += np.bincount(states, minlength=len(self.trials))
            self.hits += np.bincount(states[known & (self.token[cells] == tokens)], minlength=len(self.hits))
            self.chances = self.hits / self.trials
        new = cells[~known]
        self.keys[new], self.seen[new], self.lead[new] = keys[~known], 0, 0
        undecided = self.lead[cells] == 0
        self.token[cells[undecided]] = tokens[undecided]
        np.add.at(self.seen, cells, np.int32(1))
        np.add.at(self.lead, cells, np.where(self.token[cells] == tokens, np.int32(1), np.int32(-1)))
        lost = self.lead[cells] <= 0
        self.token[cells[lost]], self.lead[cells[lost]] = tokens[lost], 1
        seen = self.seen[cells]
        counted = np.minimum(seen, COUNTED)
        lead, kind = -(-self.lead[cells] * counted // seen), np.tile(kinds, len(contexts))
        self.state[cells] = (kind * (COUNTED + 1) + counted) * (COUNTED + 1) + lead


def contexts_before(tokens: np.ndarray, places: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The contexts of the tokens at `places` of a flat array, each of which is token `steps` of its text."""
    back = np.arange(CONTEXT, 0, -1)
    return np.where(back <= steps[:, None], tokens.take(places[:, None] - back, mode="clip"), np.int64(-1))
