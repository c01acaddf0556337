"""A trained model that answers records: the sampler, for evaluation and `ask`."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from mvstride.batching.collator import Collator
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.errors import UserError
from mvstride.inference.gpu_settings import GpuInference
from mvstride.inference.sampler import Rollout, ToolHook
from mvstride.machine import cores
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import DTYPES, Precision, load_for_inference
from mvstride.models.location import locate
from mvstride.models.policy import Policy
from mvstride.records.media.loading import inspect_videos, probe
from mvstride.records.record import Record

CHUNK = 4096  # records encoded at a time
AHEAD = 16384  # image tokens that are decoded before the sampler asks for them


@dataclass(frozen=True)
class Reply:
    """`text` begins with what the chat template opened for it. `finished` is false where the limit cut it."""

    text: str
    finished: bool


def decode_ahead(collator: Collator, prompts: Sequence[TokenSequence]) -> Iterator[dict[int, Pixels]]:
    """Each prompt's pixels, decoded in threads. Prompts near each other decode a shared image once."""
    jobs: dict[int, Future[Pixels]] = {}
    users: Counter[int] = Counter()  # of each job, among the prompts that are not yet handed over
    handed = tokens = 0
    with ThreadPoolExecutor(min(8, cores())) as pool:
        for number, prompt in enumerate(prompts, 1):
            for visual in prompt.visuals:
                users[visual.key] += 1
                if visual.key not in jobs:
                    jobs[visual.key] = pool.submit(collator.load, visual)
                    tokens += len(visual.slots)
            # The newest prompt waits, so that its pixels are still here if the next one shares them.
            while handed < number if number == len(prompts) else handed < number - 1 and tokens > AHEAD:
                yield {visual.key: jobs[visual.key].result() for visual in prompts[handed].visuals}
                for visual in prompts[handed].visuals:
                    users[visual.key] -= 1
                    if not users[visual.key]:
                        del jobs[visual.key]
                        tokens -= len(visual.slots)
                handed += 1


def encode_prompt(policy: Policy, record: Record) -> TokenSequence:
    try:
        return policy.encoder.prompt(probe(record))
    except UserError as error:
        raise UserError(f"record {record.id}: {error}") from None


def _by_media(records: Sequence[Record]) -> list[int]:
    """The records' indices, with each one moved up behind the first that shows the same media."""
    groups = defaultdict(list)
    for index, record in enumerate(records):
        groups[tuple(part.digest or part.source for part in record.media)].append(index)
    return [index for group in groups.values() for index in group]


class Generator:
    """By default it runs in bf16 on a GPU and in fp32 on a CPU, with the budgets of its training."""

    def __init__(
        self,
        model: str | Path,
        *,
        max_image_tokens: int | None = None,
        max_video_frames: int | None = None,
        max_video_tokens: int | None = None,
        precision: Precision | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        folder = locate(model)
        self.inference_config = InferenceConfig.load(folder).changed(
            max_image_tokens=max_image_tokens,
            max_video_frames=max_video_frames,
            max_video_tokens=max_video_tokens,
        )
        family = load_family(folder, self.inference_config)
        weights = load_for_inference(
            folder, DTYPES[precision or ("bf16" if device.type == "cuda" else "fp32")]
        )
        self.policy = Policy(weights, family, device).to(device)
        self._gpu = GpuInference(self.policy)
        self.sampler = self._gpu.sampler

    def respond(
        self,
        records: Sequence[Record],
        *,
        max_new_tokens: int,
        temperature: float = 0.0,
        samples: int = 1,
        seed: int = 0,
    ) -> Iterator[tuple[int, list[Reply]]]:
        """Yield (index, replies) as records finish. Draws depend on the seed and the record's id alone.

        Records that show the same media are answered together, wherever they stand.
        """
        encoder, order = self.policy.encoder, _by_media(records)
        grouped = [records[index] for index in order]
        for place, rollouts in self.sample(grouped, max_new_tokens, temperature, samples, seed):
            prefix = encoder.reply_prefix_of(grouped[place])
            yield order[place], [Reply(prefix + encoder.decode(r.tokens), r.finished) for r in rollouts]

    def sample(
        self,
        records: Sequence[Record],
        max_new_tokens: int,
        temperature: float,
        samples: int,
        seed: int,
        tool_hook: Callable[[int], ToolHook] | None = None,
    ) -> Iterator[tuple[int, list[Rollout]]]:
        """As `respond`, in tokens. `tool_hook(start)` is the hook for the prompts from `records[start]`."""
        self._gpu.prepare(records, samples, temperature)
        for start in range(0, len(records), CHUNK):
            chunk = records[start : start + CHUNK]
            inspect_videos(chunk)
            prompts = [encode_prompt(self.policy, record) for record in chunk]
            for index, rollouts in self.sampler.sample(
                prompts,
                [(seed, zlib.crc32(record.id.encode())) for record in chunk],
                rollouts=samples,
                max_new_tokens=max_new_tokens,
                temperature=temperature,
                pixels=decode_ahead(self.policy.collate, prompts),
                tool_hook=tool_hook(start) if tool_hook else None,
            ):
                yield start + index, rollouts
