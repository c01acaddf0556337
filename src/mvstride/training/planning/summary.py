"""What `mvstride check` prints: the data, the plan of a few steps, and estimates."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from datetime import timedelta
from itertools import chain
from pathlib import Path

import numpy as np

from mvstride.batching.collator import BLOCK, padded
from mvstride.batching.encoder import Encoder
from mvstride.batching.forest import build_forest, forest_size
from mvstride.batching.planner import plan_rows
from mvstride.batching.sequence import TokenSequence
from mvstride.records.summary import source_lines
from mvstride.training.engines.strategy import H100_BYTES, Hardware, Strategy
from mvstride.training.job import TrainingJob
from mvstride.training.planning.estimate import (
    Sizes,
    count_parameters,
    recomputed_layers,
    sampling_memory,
    scoring_memory,
    step_seconds,
    update_flops,
    update_memory,
)
from mvstride.training.planning.resources import HostNeeds, choose_strategy, free_bytes

SAMPLED_STEPS = 8
REPLY_TOKENS = 512  # assumed of a rollout, where the limit allows it


@dataclass(frozen=True)
class StepShape:
    tokens: float  # of the records, one by one
    forest: float  # with every shared prefix counted once
    slowest: float  # computed by the busiest rank, padding included
    rows: float  # per rank
    longest: float  # of the rows
    targets: float
    attended: float  # pairs of a query and a key that it sees
    contents: tuple[tuple[int, int, int], ...]  # each row's tokens, targets and image tokens


def _image_tokens(row: list[TokenSequence]) -> int:
    return sum({visual.key: len(visual.slots) for sequence in row for visual in sequence.visuals}.values())


def step_shape(sequences: list[TokenSequence], ranks: int, row_tokens: int) -> StepShape:
    keys = [sequence.inputs for sequence in sequences]
    plan, ends = plan_rows(keys, ranks, row_tokens), build_forest(keys).subtree_end
    lengths = [[padded(forest_size([keys[i] for i in row]), BLOCK) for row in rows] for rows in plan]
    packed = [[sequences[i] for i in row] for rows in plan for row in rows]
    return StepShape(
        tokens=sum(map(len, keys)),
        forest=len(ends),
        slowest=max(map(sum, lengths)),
        rows=len(plan[0]),
        longest=max(map(max, lengths)),
        targets=sum(len(sequence.targets) for sequence in sequences),
        attended=int((ends - np.arange(len(ends))).sum()),
        contents=tuple(
            (length, sum(len(sequence.targets) for sequence in row), _image_tokens(row))
            for length, row in zip(chain.from_iterable(lengths), packed, strict=True)
        ),
    )


def mean_shape(job: TrainingJob, ranks: int, steps: range, reply_tokens: int) -> StepShape:
    """The mean over `steps`. In GRPO, each rollout is taken to have `reply_tokens` tokens."""
    recipe, encoder = job.recipe, Encoder(job.family.processor, job.family)
    replies = [
        np.full(reply_tokens, rollout) for rollout in range(recipe.grpo.num_generations if recipe.grpo else 0)
    ]
    shapes = []
    for step in steps:
        records = job.records.take(job.order.records(step))
        if recipe.stage == "grpo":
            sequences = [p.completed(reply) for p in map(encoder.prompt, records) for reply in replies]
        else:
            sequences = [encoder.conversation(record) for record in records]
        shapes.append(step_shape(sequences, ranks, recipe.row_tokens))
    tokens, forest, slowest, rows, _, targets, attended = np.mean([astuple(s)[:-1] for s in shapes], 0)
    longest = max(shape.longest for shape in shapes)
    contents = tuple(row for shape in shapes for row in shape.contents)
    return StepShape(tokens, forest, slowest, rows, longest, targets, attended, contents)


def _typical_reply(job: TrainingJob) -> int:
    return min(REPLY_TOKENS, job.grpo.max_completion_length) if job.recipe.grpo else 0


def typical_shape(job: TrainingJob, ranks: int) -> StepShape:
    return mean_shape(job, ranks, range(1, min(SAMPLED_STEPS, job.steps) + 1), _typical_reply(job))


def peak_memory(
    job: TrainingJob, sizes: Sizes, strategy: Strategy, shape: StepShape
) -> dict[str, dict[str, float]]:
    """The bytes on one GPU, by part, at the peak of each phase of a step."""
    recipe, row = job.recipe, int(shape.longest)
    updates = (
        update_memory(recipe, sizes, strategy, tokens, targets, image_tokens=images, one_row=shape.rows == 1)
        for tokens, targets, images in set(shape.contents)
    )
    phases = {"updating": max(updates, key=lambda parts: sum(parts.values()))}
    if recipe.grpo and not recipe.grpo.use_vllm:
        phases["sampling"] = sampling_memory(job.grpo, sizes, strategy, int(job.records.tokens.max()))
    if recipe.grpo and recipe.grpo.beta and not recipe.lora:
        phases["scoring with the reference"] = scoring_memory(recipe, sizes, strategy, row)
    return phases


def _host_lines(job: TrainingJob, needs: HostNeeds) -> Iterator[str]:
    free = free_bytes(Path(job.recipe.output_dir).expanduser())
    yield (
        f"  disk: {needs.disk / 1e9:.1f} GB, for up to {needs.checkpoints} checkpoints of "
        f"{needs.checkpoint / 1e9:.1f} and a final/ of {needs.final / 1e9:.1f}; {free / 1e9:,.1f} are free"
        + (", so the run would be refused" if free < needs.disk else "")
    )
    yield (
        f"  RAM: {needs.ram / 2**30:.0f} GiB a node, resuming included; with "
        f"{needs.snapshot_ram / 2**30:.0f} more, checkpoints are written in the background"
    )


def summary(job: TrainingJob, gpus: int, gpu_gib: float | None = None) -> Iterator[str]:
    """`gpu_gib` is one GPU's memory; by default, an H100's."""
    recipe, records = job.recipe, job.records
    sizes, reply = count_parameters(recipe, job.family), _typical_reply(job)
    shape = typical_shape(job, gpus)
    yield f"Model: {recipe.model} ({job.family.config.model_type})"
    yield f"  {sizes.total:,} parameters, {sizes.trainable:,} of them trained"
    if sizes.quantized:
        yield f"  {sizes.quantized:,} are held in 4 bits"
    lengths = f"{records.tokens.mean():,.0f} tokens (longest {records.tokens.max():,})"
    yield f"Data: {len(records):,} records of {lengths}"
    yield from source_lines(records)
    if records.skipped:
        yield f"  {records.skipped:,} bad records skipped; they are listed in {records.skipped_list}"
    if job.eval_records:
        yield f"  {len(job.eval_records):,} more for validation"
    yield f"Plan on {gpus} GPU(s): {job.steps:,} steps of up to {recipe.global_batch_size} records"
    if recipe.stage != "grpo":
        yield f"  {job.text_tokens[-1]:,} text tokens carry loss"
    left = f"{shape.forest / shape.tokens:.0%} of a step's {shape.tokens:,.0f} tokens"
    yield f"  with group_size {recipe.group_size}, sharing leaves {left}"
    yield from (f"  {caution}" for caution in job.cautions())
    yield f"  {shape.rows:.1f} rows and {shape.slowest:,.0f} tokens on the busiest GPU"

    room = gpu_gib * 2**30 if gpu_gib else H100_BYTES
    strategy = choose_strategy(recipe, sizes, replace(Hardware.h100s(gpus), gpu_bytes=room))
    if gpus > 1:
        yield f"  gradients are reduced {'once a step' if strategy.whole_gradients else 'after each row'}"
    if again := recomputed_layers(sizes, strategy):
        yield f"  {again} of {sizes.text.num_hidden_layers} layers are recomputed in the backward pass"
    yield from job.plugin.notes(job)
    yield "Estimates, not measurements:"
    for phase, parts in peak_memory(job, sizes, strategy, shape).items():
        listed = ", ".join(f"{name} {size / 2**30:.1f}" for name, size in parts.items())
        yield f"  memory when {phase}: {sum(parts.values()) / 2**30:.1f} GiB per GPU ({listed})"
        if sum(parts.values()) > room:
            yield f"    which does not fit a GPU of {room / 2**30:g} GiB"
    yield from _host_lines(job, HostNeeds.of(recipe, sizes, strategy, job.steps))
    flops = (
        update_flops(recipe, sizes, shape.forest, shape.targets, shape.attended)
        * shape.slowest
        / shape.forest
    )
    seconds = step_seconds(recipe, sizes, strategy, flops, records.tokens.mean(), reply)
    assumed = f", if replies have {reply} tokens" if recipe.stage == "grpo" else ""
    total = timedelta(seconds=round(seconds * job.steps))
    yield f"  time on H100s: {seconds:.1f} s a step, {total} in all{assumed}"
