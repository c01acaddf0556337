"""The prompts in progress: their replies, their rows of the cache, and the passes that extend them.

A pass reads each reply's last token and a draft of the next ones, and draws a token after each. A drafted
token is accepted only if it is the one that was drawn. The random number for a token depends on its place in
the reply alone, so the replies are those that one token a pass would give.
"""

from collections.abc import Sequence

import numpy as np
import torch

from mvstride.batching.collator import upload
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.inference.decoding.cache import PROMPT, KvCache, ranks_within
from mvstride.inference.decoding.cuda_graphs import DecodeGraphs
from mvstride.inference.decoding.decoder import DecodePass, Decoder
from mvstride.inference.decoding.replies import DRAWN, RecentReplies, Replies, Rollout
from mvstride.inference.decoding.speculation import LONGEST_DRAFT, Drafts, Speculator, graph_widths
from mvstride.models.attention import without_cudnn

RUN = 8  # plain passes that a GPU makes before the host looks at their tokens, which stalls it
AHEAD = max(RUN, LONGEST_DRAFT + 1)  # the most tokens that a reply gains at a time


class DecodeBatch:
    """`prompts` are all of the call's. `preempted` are the seats of those that had to give up their rows."""

    def __init__(
        self,
        prompts: Sequence[TokenSequence],
        replies: Replies,
        cache: KvCache,
        decoder: Decoder,
        graphs: DecodeGraphs | None,
        speculator: Speculator | None,
        row_tokens: int,
    ) -> None:
        self.prompts, self.replies, self.cache, self.row_tokens = prompts, replies, cache, row_tokens
        self.decoder, self.graphs, self.speculator = decoder, graphs, speculator
        self.preempted, self.paused = list[int](), list[int]()
        # Replies that have just been prefilled, and their first tokens on the device.
        self._first: list[tuple[np.ndarray, torch.Tensor]] = []

    @property
    def seats(self) -> np.ndarray:
        """Of the prompts that have a row."""
        return self.cache.seats[self.cache.held]

    def slots_needed(self, seats: Sequence[int] | np.ndarray) -> int:
        """By the longest row of these prompts, until the host next looks."""
        return int(self.replies.slots_needed(np.asarray(seats, np.int64), AHEAD).max(initial=0))

    def start(self, index: int, seed: Sequence[int]) -> int:
        seat = self.replies.start(index, self.prompts[index], seed)
        if self.speculator:
            self.speculator.start(seat, self.prompts[index])
        return seat

    def prefill(self, seats: list[int], pixels: dict[int, Pixels]) -> None:
        """Give these prompts rows, and read them. A preempted one is read with its unfinished replies."""
        replies, policy = self.replies, self.decoder.policy
        sequences, slots, starting = list[TokenSequence](), list[np.ndarray](), list[int | None]()
        continuing = list[np.ndarray]()  # the replies that go on from the end of each sequence
        for seat in seats:
            prompt, own = self.prompts[replies.prompt_index[seat]], replies.of(seat)
            live = own[~replies.done[own]]
            own = live[replies.length[live] > 1]
            continuing += [live[replies.length[live] <= 1], *own[:, None]]
            read = own.repeat(replies.length[own] - 1)  # the next pass reads the last token
            labels = np.append(np.full(len(prompt), PROMPT), replies.labels(read, ranks_within(read)))
            row = self.cache.open_row(seat, labels) + np.arange(len(labels))
            sequences += [prompt, *(prompt.completed(replies.written(reply)) for reply in own)]
            skipped = np.full(len(prompt), -1)
            slots += [row[: len(prompt)], *(np.append(skipped, row[len(prompt) :][read == r]) for r in own)]
            starting += [None if replies.length[replies.of(seat)].any() else seat, *[None] * len(own)]
        keys = [sequence.inputs for sequence in sequences]
        for members in filter(None, plan_rows(keys, 1, max(self.row_tokens, *map(len, keys)))[0]):
            new = [starting[member] is not None for member in members]
            own = replies.of(np.array([starting[member] for member in members])[new].astype(np.int64))
            ends = np.cumsum([len(keys[member]) for member in members]) - 1
            after = [continuing[member] for member in members]
            drawn = self.decoder.prefill(
                self.cache.tensors,
                policy.collate([sequences[member] for member in members], pixels),
                np.concatenate([slots[member] for member in members]),
                ends[new],
                replies.uniforms[own, 0],
                np.stack([np.concatenate(after), ends.repeat(list(map(len, after)))]),
            )
            self._first.append((own.ravel(), drawn))

    def take_first_tokens(self) -> None:
        """After a run of prefills, so that a GPU works on each while the host prepares the next."""
        if self._first:
            own = np.concatenate([own for own, _ in self._first])
            tokens, log_probs = torch.cat([drawn for _, drawn in self._first], 1).cpu().numpy()[..., None]
            self._extend(own, tokens.astype(np.int64), log_probs, np.ones_like(own))
            self.replies.passes[own], self._first = 1, []

    def take_finished(self, recent: RecentReplies) -> list[tuple[int, list[Rollout]]]:
        rows = self.cache.held[self.replies.done[self.replies.of(self.seats)].all(1)]
        if not len(rows):
            return []
        if self.speculator and self.speculator.resting <= 0:
            self.speculator.learn()
        seats = self.cache.seats[rows]
        self.cache.close_rows(rows)
        return self.replies.finish(seats, recent)

    def insert(self, reply: int, tokens: Sequence[int]) -> None:
        self.replies.insert(reply, tokens)
        if self.speculator and len(tokens):  # they are a draft that cannot miss
            self.speculator.wake()

    def advance(self) -> None:
        """Give every unfinished reply in the cache at least one more token."""
        self._make_room()
        replies, held = self.replies, self.cache.held
        own = replies.of(self.cache.seats[held])
        unfinished = ~replies.done[own]
        live, rows = own[unfinished], held[np.nonzero(unfinished)[0]]
        graph_rows = len(self.cache.labels) if self.graphs else None
        if self.speculator and (drafts := self.speculator.draft(live, rows, graph_rows)):
            self._decode(live, rows, drafts.counts + 1, drafts)
            return
        passes = min(RUN if self.graphs else 1, self.speculator.resting if self.speculator else RUN)
        self._decode(live, rows, np.minimum(passes, replies.limit - replies.length[live]), None)
        if self.speculator:
            self.speculator.resting -= passes

    def _make_room(self) -> None:
        """If the rows no longer fit, those that cost least to read again are preempted."""
        needed = self.replies.slots_needed(self.seats, AHEAD)
        if (surplus := len(needed) - self.cache.shapes.rows_of(int(needed.max()))) > 0:
            rows = self.cache.held[np.argsort(needed, kind="stable")[:surplus]]
            self.preempted += self.cache.seats[rows].tolist()
            self.cache.close_rows(rows)
        self.cache.fit(len(needed) - max(surplus, 0), int(needed.max()))

    def _decode(self, live: np.ndarray, rows: np.ndarray, counts: np.ndarray, drafts: Drafts | None) -> None:
        """Read `counts` tokens of each reply: with `drafts` in one pass, and otherwise in a pass each."""
        replies, cache = self.replies, self.cache
        line = np.arange(len(live)).repeat(counts)
        offset, reply, row = ranks_within(line), live[line], rows[line]
        steps = replies.length[reply] - 1 + offset
        read = np.zeros((len(live), counts.max()), np.int64)
        read[:, 0] = replies.tokens[live, replies.length[live] - 1]
        if drafts:
            read[:, 1:] = drafts.tokens[:, : read.shape[1] - 1]
        labels = replies.labels(reply, steps)
        slots = cache.take(row, labels)
        positions = replies.position[reply // replies.rollouts] + steps
        inserted = replies.inserted[reply, steps + 1]
        inputs = np.stack([read[line, offset], positions, slots, labels, reply, inserted])
        turn, column = (0 * offset, ranks_within(row)) if drafts else (offset, ranks_within(rows)[line])
        width = drafts.width if drafts else None
        results = self._run(inputs, replies.uniforms[reply, steps + 1], turn, row, column, width)
        tokens, log_probs = np.zeros_like(read), np.zeros(read.shape, np.float32)
        tokens[line, offset], log_probs[line, offset] = results
        if drafts:
            counts = np.minimum(counts, 1 + (tokens[:, :-1] == read[:, 1:]).cumprod(1).sum(1))
        gained = self._extend(live, tokens, log_probs, counts)
        replies.passes[live] += 1 if drafts else gained
        cache.release(slots[offset >= gained[line]])
        for done in np.flatnonzero(replies.done[live]):
            first = int(replies.labels(live[done], 0))
            cache.release_labels(rows[done], range(first, first + replies.limit))

    def _run(
        self,
        inputs: np.ndarray,
        uniforms: np.ndarray,
        turn: np.ndarray,
        row: np.ndarray,
        column: np.ndarray,
        width: int | None,
    ) -> np.ndarray:
        """The results at these places of the grid. Each `turn` reads the tokens drawn in the one before."""
        cache, device, stride = self.cache, self.decoder.policy.device, self.cache.labels.shape[1]
        if not self.graphs:
            labels, width = cache.used_labels(), int(column.max()) + 1
            places = None if len(row) == len(labels) * width else upload(row * width + column, device)
            given = DecodePass(
                upload(labels, device), upload(inputs, device), upload(uniforms, device), places
            )
            # A graph's few shapes suit cuDNN, but these passes have another at every token. Inference mode
            # makes a CPU's many small operations cheaper, but would make a GPU's layers compile again.
            with without_cudnn() if device.type == "cuda" else torch.inference_mode():
                return self.decoder.decode(cache.tensors, stride, width, given).cpu().numpy()
        width = width or graph_widths(len(cache.labels), self.replies.rollouts)[0]
        shape, place = (int(turn.max()) + 1, len(cache.labels) * width), row * width + column
        spare, pause = cache.states.spare if cache.states else 0, self.replies.settings.pause
        grid = np.tile(np.array([0, 0, cache.spare, PROMPT, spare, DRAWN])[:, None], (shape[0], 1, shape[1]))
        numbers = np.zeros(shape, np.float32)
        grid[turn, :, place], numbers[turn, place] = inputs.T, uniforms
        all_labels, results = upload(cache.labels, device), list[torch.Tensor]()
        turns = upload(grid, device)
        for done, (tokens, randoms) in enumerate(zip(turns, upload(numbers, device), strict=True)):
            if results:
                tokens[0] = results[-1][0]
            if results and cache.states and pause is not None:
                # The host drops what follows a pause, but could not take it out of a recurrent state again.
                turns[done:, 4].masked_fill_((tokens[0] == pause) & (turns[done - 1, 5] == DRAWN), spare)
            results.append(
                self.graphs.decode(cache.tensors, stride, width, DecodePass(all_labels, tokens, randoms))
            )
        return torch.stack(results).cpu().numpy()[turn, :, place].T

    def _extend(
        self, live: np.ndarray, tokens: np.ndarray, log_probs: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        gained, paused = self.replies.extend(live, tokens, log_probs, counts)
        self.paused += paused.tolist()
        return gained
