"""Compares our paths with the stock model's, on this device, with these weights and a few real records.

bf16 rounds so coarsely that two right kernels disagree. So the stock model also runs with other kernels
for attention and recurrence, and our path may differ from it by a few times as much as that control does.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from mvstride.batching.sequence import Pixels, TokenSequence
from mvstride.inference.sampler import Sampler
from mvstride.models.attention import without_cudnn
from mvstride.models.policy import Policy
from mvstride.models.recurrence import OtherRounding
from mvstride.records.record import Image, Record

CANDIDATES, PROMPTS, REPLY_TOKENS = 16, 2, 24
CONTROL_FACTOR = 4
# A difference below these always passes: in nats for log-probabilities, and as a share of the gradient.
FLOORS = {torch.float32: 2e-3, torch.bfloat16: 5e-2}


class MismatchError(Exception):
    """`remedy` is the setting, as a key and its value, that avoids the faulty part."""

    def __init__(self, part: str, evidence: str, remedy: tuple[str, str] | None) -> None:
        self.part, self.evidence, self.remedy = part, evidence, remedy

    def message(self, spelled: Callable[[str, str], str]) -> str:
        """`spelled` writes a setting as the user would give it."""
        fix = (
            f"Set {spelled(*self.remedy)} to avoid that part"
            if self.remedy
            else "No setting avoids that part"
        )
        return (
            f"self-check failed in {self.part}: {self.evidence}. {fix}; {spelled('self_check', 'false')} "
            "would run it regardless"
        )


class PassResult(NamedTuple):
    log_probs: torch.Tensor
    gradient: torch.Tensor | None = None


def _differences(result: PassResult, expected: PassResult) -> dict[str, float]:
    found = {"log-probabilities": (result.log_probs - expected.log_probs).square().mean().sqrt().item()}
    if result.gradient is not None and expected.gradient is not None:
        error = (result.gradient - expected.gradient).norm() / expected.gradient.norm().clamp(min=1e-20)
        found["gradients"] = error.item()
    return found


class SelfCheck:
    """`records` are probed ones. Of the first few, it takes short ones with images, and leaves videos out."""

    def __init__(self, policy: Policy, records: Iterable[Record]) -> None:
        self.policy, self.findings, self.controls = policy, list[str](), dict[str, float]()
        blank = policy.family.blank()
        with_images = policy.family.stock_inputs(torch.zeros(1, 1, dtype=torch.long), blank) is not None
        kinds = (str, Image) if with_images else (str,)
        prompts = [
            policy.encoder.prompt(_only(kinds, record))
            for record, _ in zip(records, range(CANDIDATES), strict=False)
        ]
        self.prompts = sorted(prompts, key=lambda prompt: (not prompt.visuals, len(prompt)))[:PROMPTS]
        self.pixels = {v.key: policy.collate.load(v) for prompt in self.prompts for v in prompt.visuals}
        # The gradient of the first layer has passed through all the others.
        first, every = policy.decoder.layers[0].parameters(), policy.model.parameters()
        self.watched = [p for p in first if p.requires_grad] or [p for p in every if p.requires_grad][:8]

    def report(self) -> str:
        return f"self-check passed: {'; '.join(self.findings)}"

    def forest(self) -> None:
        """A row in which each prompt has two continuations. With gradients, if the model is being trained."""
        sequences = []
        for prompt in self.prompts:
            text = np.resize(prompt.tokens[prompt.keys >= 0], 2 * REPLY_TOKENS)
            sequences += [prompt.completed(text[:REPLY_TOKENS]), prompt.completed(text[::-1][:REPLY_TOKENS])]
        judge = self._judge("the forest", sequences, gradients=bool(self.watched))

        def evidence() -> str | None:
            row = self.policy.collate(sequences, self.pixels).to(self.policy.device)
            return judge(self._result([partial(self.policy, row)], gradients=bool(self.watched)))

        if found := evidence():
            raise self._located(found, evidence)

    def sampler(
        self, rollouts: int, temperature: float, *, cuda_graphs: bool, speculative_decoding: bool = True
    ) -> None:
        """The log-probabilities that the sampler gives its own draws."""
        run = partial(self._sampler_evidence, rollouts, temperature)
        if not (found := run(cuda_graphs, speculative_decoding)):
            return
        if cuda_graphs and self.policy.device.type == "cuda" and not run(False, speculative_decoding):
            raise MismatchError("the sampler's CUDA graphs", found, ("torch_compile", "false"))
        if speculative_decoding and not run(False, False):
            raise MismatchError("speculative decoding", found, ("speculative_decoding", "false"))
        raise self._located(found, partial(run, False, False), "the sampler's cache, mask or positions")

    def _sampler_evidence(
        self, rollouts: int, temperature: float, cuda_graphs: bool, speculative_decoding: bool
    ) -> str | None:
        """It samples three times with the same seeds, so that drafts hit from the second time on.

        Each time the cache lies elsewhere, so a graph that was kept is stale.
        """
        sampler = Sampler(self.policy, cuda_graphs=cuda_graphs, speculative_decoding=speculative_decoding)
        sample = partial(
            sampler.sample, rollouts=rollouts, max_new_tokens=REPLY_TOKENS, temperature=temperature
        )
        sequences, drawn, numbered = list[TokenSequence](), [], [(n,) for n in range(len(self.prompts))]
        with ExitStack() as held:
            for order in (1, -1, 1):
                prompts, seeds = self.prompts[::order], numbered[::order]
                groups = list(sample(prompts, seeds, pixels=[self.pixels] * len(seeds)))
                for index, group in groups:
                    # The stock model would take a drawn placeholder for an image, so a reply ends before one.
                    kept = (
                        np.cumprod(
                            ~np.isin(group[-1].tokens[:-1], list(self.policy.encoder.placeholder_ids))
                        ).sum()
                        + 1
                    )
                    sequences.append(prompts[index].completed(group[-1].tokens[:kept]))
                    drawn.append(group[-1].log_probs[:kept])
                held.enter_context(sampler.cache_taken())
        judge = self._judge("the sampler", sequences, temperature=temperature or 1.0)
        return judge(PassResult(torch.from_numpy(np.concatenate(drawn))))

    def _located(
        self,
        found: str,
        evidence: Callable[[], str | None],
        rest: str = "the forest's mask, positions or images",
    ) -> MismatchError:
        """Takes the fast parts away one by one, until the mismatch goes."""
        policy = self.policy
        was_compiled = policy.compiled
        with policy.uncompiled():
            if was_compiled and not evidence():
                return MismatchError("the compiled layers", found, ("torch_compile", "false"))
            with _without_flex(policy) as had_flex:
                if had_flex and not evidence():
                    return MismatchError("FlexAttention", found, ("attn_implementation", "sdpa"))
        return MismatchError(rest, found, None)

    def _judge(
        self, name: str, sequences: list[TokenSequence], *, gradients: bool = False, temperature: float = 1.0
    ) -> Callable[[PassResult], str | None]:
        """A function that says how a result differs from the stock model's, if that is by too much."""
        passes = [partial(self._stock_log_probs, sequence, temperature) for sequence in sequences]
        other = {"recurrence": OtherRounding()} if any(self.policy.recurrent) else {}
        with self.policy.stock():
            with without_cudnn():
                expected = self._result(passes, gradients=gradients)
            with sdpa_kernel(SDPBackend.MATH):
                passes = [partial(run, **other) for run in passes]
                control = _differences(self._result(passes, gradients=gradients), expected)

        # A few short replies can agree with their control by chance, so the largest control so far counts.
        control = self.controls = {
            what: max(control.get(what, 0.0), self.controls.get(what, 0.0))
            for what in control | self.controls
        }

        def judge(result: PassResult) -> str | None:
            for what, difference in _differences(result, expected).items():
                finding = f"{name}'s {what} differ by {difference:.2g} (the control's by {control[what]:.2g})"
                if not within(difference, control[what], self.policy.dtype):
                    return f"against the stock model, {finding}"
                self.findings.append(finding)
            return None

        return judge

    def _result(self, passes: Sequence[Callable[[], torch.Tensor]], *, gradients: bool) -> PassResult:
        """`autograd.grad` leaves `.grad` alone, and so sets off none of ZeRO's hooks."""
        log_probs, total = [], None
        with torch.set_grad_enabled(gradients):
            for run in passes:
                values = run()
                log_probs.append(values.detach().float().cpu())
                if gradients:
                    parts = torch.autograd.grad(values.sum(), self.watched, materialize_grads=True)
                    gradient = torch.cat([part.flatten() for part in parts]).float()
                    total = gradient if total is None else total.add_(gradient)
        return PassResult(torch.cat(log_probs), total)

    def _stock_log_probs(self, sequence: TokenSequence, temperature: float, **extra: Any) -> torch.Tensor:
        """The model works out the positions, the mask and the images' places for itself."""
        policy = self.policy
        tokens = torch.from_numpy(sequence.tokens)[None].to(policy.device)
        images: list[Pixels] = [self.pixels[visual.key] for visual in sequence.visuals]
        inputs = None
        if images:
            joined = {name: torch.cat([own[name] for own in images]).to(policy.device) for name in images[0]}
            inputs = policy.family.stock_inputs(tokens[:, :-1], joined)
        count = len(sequence.targets)
        extra |= inputs or {}
        output = policy.model(input_ids=tokens[:, :-1], use_cache=False, logits_to_keep=count, **extra)
        log_probs = (output.logits[0, -count:].float() / temperature).log_softmax(-1)
        return log_probs.gather(1, tokens[0, -count:, None])[:, 0]


def within(difference: float, control: float, dtype: torch.dtype) -> bool:
    """False for a difference that is not a number, too."""
    return difference <= max(FLOORS[dtype], CONTROL_FACTOR * control)


def _only(kinds: tuple[type, ...], record: Record) -> Record:
    turns = [replace(m, parts=tuple(p for p in m.parts if isinstance(p, kinds))) for m in record.messages]
    return replace(record, messages=tuple(turns))


@contextmanager
def _without_flex(policy: Policy) -> Iterator[bool]:
    had, policy.flex = policy.flex, False
    try:
        yield had
    finally:
        policy.flex = had
