"""What `mvstride inspect` prints: a record as the model is fed it, read back from its tokens."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from mvstride.batching.encoder import Encoder
from mvstride.batching.sequence import TokenSequence, Visual
from mvstride.batching.video import choose_frames
from mvstride.errors import UserError
from mvstride.records import Image, RecordTable
from mvstride.terminal import printable
from mvstride.training.job import TrainingJob

MOST_MATCHES = 10  # of an id, since ids need not be unique


def _name(source: str | bytes) -> str:
    return source if isinstance(source, str) else "(embedded)"


def _visual_line(visual: Visual, job: TrainingJob) -> str:
    media = visual.media
    name = f"{_name(media.source[0].source)} ..." if isinstance(media.source, tuple) else _name(media.source)
    facts = ["{}x{} pixels".format(*media.size), f"{len(visual.slots):,} tokens"]
    if isinstance(media, Image):
        facts += ["scaled down to share max_total_image_tokens"] * bool(media.max_tokens)
        for marker in media.markers:
            shape = "point" if len(marker.coordinates) == 2 else "box"
            facts.append(" ".join(filter(None, ("a", marker.colour, shape, marker.label, "drawn"))))
    else:
        chosen = choose_frames(media, job.family.max_frames)
        first, last = (chosen.frames_indices[end] / chosen.fps for end in (0, -1))
        facts.append(f"{len(chosen.frames_indices)} frames from {first:.1f} to {last:.1f} s")
    return f"{'image' if isinstance(media, Image) else 'video'} {name}: {', '.join(facts)}"


def _token_lines(sequence: TokenSequence, encoder: Encoder, each_token: bool) -> Iterator[str]:
    """A line for each run of features, and for each line of text with one weight, or else for each token."""
    weights = np.zeros(len(sequence))
    weights[sequence.targets] = sequence.weights
    tokens, decode = sequence.tokens.tolist(), encoder.tokenizer.backend_tokenizer.decode
    is_feature = sequence.keys < 0
    ends_line = np.array([each_token or "\n" in decode([token], False) for token in tokens]) & ~is_feature
    lines = np.cumsum(ends_line) - ends_line
    yield f"{'tokens':>11}  {'loss':>4}  " + f"{'id':>6}  " * each_token + "text"
    for (weight, features, _), run in groupby(
        range(len(tokens)), lambda i: (weights[i], is_feature[i], lines[i])
    ):
        places = list(run)
        ids = tokens[places[0] : places[-1] + 1]
        text = f"{decode(ids[:1], False)} x {len(ids):,}" if features else decode(ids, False)
        span = f"{places[0]}" + f"-{places[-1]}" * (len(ids) > 1)
        loss = f"{weight:.3g}" if weight else "-"
        yield f"{span:>11}  {loss:>4}  " + f"{ids[0]:>6}  " * each_token + printable(text)


def _record_lines(
    job: TrainingJob, encoder: Encoder, table: RecordTable, place: int, each_token: bool
) -> Iterator[str]:
    record, sampled = table[place], job.recipe.stage == "grpo"
    sequence = encoder.prompt(record) if sampled else encoder.conversation(record)
    loss = "then a sampled reply" if sampled else f"{len(sequence.targets):,} of them with loss"
    yield printable(f"Record {record.id} ({table.where(place)}): {len(sequence):,} tokens, {loss}")
    yield from (printable(f"  {_visual_line(visual, job)}") for visual in sequence.visuals)
    if target := record.target:
        yield printable(f"  to generate: {target.kind} {_name(target.source)}")
    if sampled:
        yield printable(
            f"  for the rewards: solution {record.solution!r}, " + ", ".join(["meta", *record.columns])
        )
    yield from _token_lines(sequence, encoder, each_token)


def inspection(job: TrainingJob, id: str | None = None, *, each_token: bool = False) -> Iterator[str]:
    """The training and validation records with this id, or else the first record of each source."""
    if id is None:
        found = [(job.records, int(places[0])) for places in job.records.places().values() if len(places)]
    else:
        found = [(t, place) for t in (job.records, job.eval_records) if t for place in t.find(id)]
        found = list({table.where(place): (table, place) for table, place in found}.values())
        if not found:
            raise UserError(
                f"no record that {job.recipe.data} selects has the id {id!r}; "
                f"the first has {job.records[0].id!r}"
            )
    shown = found if id is None else found[:MOST_MATCHES]
    encoder = Encoder(job.family.processor, job.family)
    for number, (table, place) in enumerate(shown):
        yield from [""] * bool(number)
        yield from _record_lines(job, encoder, table, place, each_token)
    if len(found) > len(shown):
        yield f"\n{len(found) - len(shown):,} more records have this id"
