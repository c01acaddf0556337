"""Samples rollouts with a vLLM engine in each rank's own process. TRL starts it and gives it the weights."""

import os
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import numpy as np

from mvstride.batching.encoder import Encoder
from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.errors import UserError
from mvstride.inference.ranks import Ranks
from mvstride.inference.sampler import MAX_SEQUENCES, Rollout
from mvstride.models.policy import Policy
from mvstride.records.media.loading import load_image
from mvstride.records.record import Image

# Left alone, vLLM reports its use to its makers, and finds its own address by a route to a public host.
# At every copy of the weights, it also warns of each layer that has none.
ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_LOGGING_LEVEL": "ERROR"}


def write_view(policy: Policy, folder: Path) -> None:
    """The model as vLLM should find it, since TRL hands vLLM nothing but a folder.

    The processor has the run's image budget. There is no generation_config.json to shape the draws.
    """
    source = Path(policy.model.name_or_path)
    for path in (*source.glob("*.safetensors"), *source.glob("*.safetensors.index.json")):
        (folder / path.name).symlink_to(path.resolve())
    config = deepcopy(policy.family.config)
    config.dtype = policy.dtype
    config.save_pretrained(folder)
    policy.family.processor.save_pretrained(folder)


def collapsed(prompt: TokenSequence, encoder: Encoder) -> list[int]:
    """The prompt with one placeholder for each image. vLLM grows every placeholder that it is given."""
    tokens = prompt.tokens.tolist()
    for visual in reversed(prompt.visuals):
        # A family may put tokens of its own around an image's features, and vLLM adds those as well.
        layout = encoder.tokenizer.encode(encoder.format.layout(visual.media).text, add_special_tokens=False)
        first, last = visual.slots[[0, -1]]
        holder = tokens[first]
        tokens[first - layout.index(holder) : last + 1 + layout[::-1].index(holder)] = [holder]
    return tokens


def _as_accelerator(ranks: Ranks) -> SimpleNamespace:
    """What TRL reads of an `Accelerator`. It names no ZeRO stage, as TRL sees only whole weights."""
    return SimpleNamespace(
        state=SimpleNamespace(deepspeed_plugin=None),
        device=ranks.device,
        num_processes=ranks.count,
        process_index=ranks.index,
        local_process_index=ranks.device.index or 0,
        is_main_process=ranks.is_main,
        wait_for_everyone=ranks.barrier,
    )


class VllmSampler:
    """Stands in for `Sampler`. Every rank must build it at the same time.

    `adapted` is the peft model around the policy's, if it has one. vLLM keeps `memory_share` of the GPU, and
    runs up to `max_sequences` sequences of `max_length` tokens.
    """

    def __init__(
        self,
        policy: Policy,
        ranks: Ranks,
        *,
        adapted: object | None,
        memory_share: float,
        max_length: int,
        max_sequences: int,
    ) -> None:
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from trl.generation import VLLMGeneration

        self.policy = policy
        self._view = TemporaryDirectory(prefix="mvstride-vllm-")  # vLLM may read the processor at any time
        write_view(policy, Path(self._view.name))
        source, policy.model.name_or_path = policy.model.name_or_path, self._view.name
        try:
            self.generation = VLLMGeneration(
                adapted or policy.model,
                _as_accelerator(ranks),
                policy.family.processor,
                mode="colocate",
                gpu_memory_utilization=memory_share,
                max_model_length=max_length,
                max_num_seqs=min(max_sequences, MAX_SEQUENCES),
            )
        finally:
            policy.model.name_or_path = source
        # vLLM ends the process group when it is dropped, and fails at exit if the group has ended before.
        ranks.closing.callback(self.generation.llm.llm_engine.engine_core.shutdown)

    def sample(
        self,
        prompts: Sequence[TokenSequence],
        seeds: Sequence[Sequence[int]],
        *,
        rollouts: int,
        max_new_tokens: int,
        temperature: float,
        top_p: float = 1.0,
        pixels: Iterable[dict[int, Pixels]] | None = None,
    ) -> Iterator[tuple[int, list[Rollout]]]:
        """As `Sampler.sample`, within `Engine.whole_weights`. vLLM takes pictures, so `pixels` is not used.

        Each call first copies the live weights, so no update, resume or adapter can be missed.
        """
        from vllm import SamplingParams

        if not prompts:
            return
        self.generation.sync_weights()
        stop_tokens = self.policy.stop_tokens
        settings = [
            SamplingParams(
                n=rollouts,
                seed=int(np.random.default_rng(seed).integers(2**62)),  # vLLM adds the rollout's number
                temperature=temperature,
                top_p=top_p,
                max_tokens=max_new_tokens,
                stop_token_ids=list(stop_tokens),
                ignore_eos=True,  # the tokenizer's own end token stops a reply only if it is among ours
                logprobs=0,
                detokenize=False,
            )
            for seed in seeds
        ]
        # TRL's own `generate` has one seed for all prompts, and bans a token that the trainer allows.
        results = self.generation.llm.generate(self._requests(prompts), settings, use_tqdm=False)
        for index, (prompt, result) in enumerate(zip(prompts, results, strict=True)):
            if list(result.prompt_token_ids) != prompt.tokens.tolist():
                raise UserError(
                    f"use_vllm: vLLM's form of a prompt ({len(result.prompt_token_ids)} tokens) differs from "
                    f"the trainer's ({len(prompt)} tokens); set use_vllm: false"
                )
            yield index, [_rollout(output, stop_tokens) for output in result.outputs]

    def _requests(self, prompts: Sequence[TokenSequence]) -> list[dict[str, Any]]:
        media = {visual.key: visual.media for prompt in prompts for visual in prompt.visuals}
        pictures = {key: load_image(item) for key, item in media.items() if isinstance(item, Image)}
        requests = []
        for prompt in prompts:
            request: dict[str, Any] = {"prompt_token_ids": collapsed(prompt, self.policy.encoder)}
            if keys := [visual.key for visual in prompt.visuals]:
                request["multi_modal_data"] = {"image": [pictures[key] for key in keys]}
                request["multi_modal_uuids"] = {"image": list(map(str, keys))}  # saves hashing the pixels
            requests.append(request)
        return requests


def _rollout(output: Any, stop_tokens: list[int]) -> Rollout:
    log_probs = [drawn[token].logprob for token, drawn in zip(output.token_ids, output.logprobs, strict=True)]
    tokens = np.array(output.token_ids, np.int64)
    return Rollout(
        tokens, np.array(log_probs, np.float32), tokens[-1] in stop_tokens, np.ones(len(tokens), bool)
    )
