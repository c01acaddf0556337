"""How evenly the planner loads many ranks: python -m benchmarks.planner data/generated/stage1.jsonl

Every image counts as 768 tokens, whatever its size on disk. The figure is the step's unsplit forest per rank,
over the tokens that the busiest rank computes, padding included.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from mvstride.batching.batch_sampler import BatchSampler
from mvstride.batching.encoder import Encoder
from mvstride.batching.planner import plan_rows
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.location import locate
from mvstride.models.tiny import write_tiny_model
from mvstride.records import Image, Record, load_records
from mvstride.training.planning.summary import step_shape


def at_full_size(record: Record) -> Record:
    turns = [
        replace(
            turn, parts=tuple(replace(p, size=(1024, 768)) if isinstance(p, Image) else p for p in turn.parts)
        )
        for turn in record.messages
    ]
    return replace(record, messages=tuple(turns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", help="whose tokenizer to use; by default, one learned from the data")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--row-tokens", type=int, default=6144)
    arguments = parser.parse_args()
    records = load_records(arguments.data, purpose="sft")
    order = BatchSampler(records.image_keys, batch_size=256, group_size=8, seed=0)
    steps = [records.take(order.records(step)) for step in range(1, arguments.steps + 1)]
    with tempfile.TemporaryDirectory() as folder:
        texts = [turn.text for step in steps for record in step for turn in record.messages]
        model = arguments.model or write_tiny_model(Path(folder) / "model", texts, vocabulary=4096)
        family = load_family(locate(model, weights=False), InferenceConfig())
    encoder = Encoder(family.processor, family)
    sequences = [[encoder.conversation(at_full_size(record)) for record in step] for step in steps]
    report = {}
    for ranks in (8, 32):
        shapes = [step_shape(step, ranks, arguments.row_tokens) for step in sequences]
        began = time.perf_counter()
        for step in sequences:
            plan_rows([sequence.inputs for sequence in step], ranks, arguments.row_tokens)
        report[f"{ranks}_ranks"] = {
            "efficiency": sum(s.forest for s in shapes) / ranks / sum(s.slowest for s in shapes),
            "worst_step": min(s.forest / ranks / s.slowest for s in shapes),
            "busiest_rank_tokens": np.mean([s.slowest for s in shapes]),
            "rows_per_rank": np.mean([s.rows for s in shapes]),
            "tokens_left_by_sharing": sum(s.forest for s in shapes) / sum(s.tokens for s in shapes),
            "planning_ms": 1000 * (time.perf_counter() - began) / len(steps),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
