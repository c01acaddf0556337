"""Answering comparison questions with depth at hand: a model that decides whether to measure, or no model."""

import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from mvstride.endpoint import Endpoint
from mvstride.errors import UserError
from mvstride.evaluation.comparison import comparison_of
from mvstride.inference.backends import Backend, LocalBackend, take_gpu
from mvstride.inference.ranks import Ranks
from mvstride.models.inference_config import InferenceConfig
from mvstride.records.record import Record

if TYPE_CHECKING:
    from mvstride.geoug.measuring import ToolResult
    from mvstride.geoug.providers import DepthProvider

Gate = Literal["adaptive", "always", "never"]
GATES: tuple[str, ...] = get_args(Gate)

READOUT_BATCH = 64


def was_trained_for(gate: str, inference_config: InferenceConfig) -> bool:
    """Whether a model can answer in the mode `gate`. One trained only on drafts cannot call a tool."""
    return inference_config.mode in ("adaptive", gate)


class Depth:
    """The provider that `--depth` names, found when a mode first needs it and shared by all modes."""

    def __init__(self, name: str, model: str | Path | Endpoint) -> None:
        own = model.model if isinstance(model, Endpoint) else str(model)
        self.name = own if name == "own" else name
        self.is_own = name == "own"

    @cached_property
    def provider(self) -> "DepthProvider":
        from mvstride.geoug.providers import load_provider

        return load_provider(self.name)

    def identity(self, records: Sequence[Record]) -> dict[str, str]:
        """What measurements depend on besides the questions. Bad meta fails here, before a model loads."""
        import numpy as np

        from mvstride.geoug.measuring import intrinsics_of
        from mvstride.geoug.providers import first_image

        geometry = hashlib.sha256()
        for record in records:
            image, K = first_image(record), intrinsics_of(record, np.empty((1, 1)))
            facts = [image and self.provider.key(record, image), record.meta.get("comparison")]
            geometry.update(json.dumps([*facts, K is not None and K.tolist()], sort_keys=True).encode())
        return {"depth": self.provider.identity, "geometry": geometry.hexdigest()[:16]}


class GatedModel:
    """Drafts, decides and measures on the records named in `gated`, and answers any others plainly."""

    def __init__(self, model: Backend, gate: Any, depth: Depth, gated: Collection[str]) -> None:
        if not isinstance(model, LocalBackend):
            raise UserError(f"the mode {gate} acts inside the sampler, so it cannot be used with an endpoint")
        if not was_trained_for(gate, model.inference_config):
            raise UserError(
                f"{model.name} was not trained for the mode {gate} (it was trained as "
                f"{model.inference_config.mode}); recipes/geoug/pipeline.yaml trains a model that is"
            )
        self.name, self.inference_config, self.identity = model.name, model.inference_config, model.identity
        self.may_think = model.may_think
        self._model, self._gate, self._depth, self._gated = model, gate, depth, gated

    def respond(self, records: Sequence[Record], **sampling: Any) -> Iterator[tuple[int, list[Any]]]:
        from mvstride.geoug.gate.controller import reason

        provider = None if self._gate == "never" else self._depth.provider
        gated = [index for index, record in enumerate(records) if record.id in self._gated]
        plain = [index for index, record in enumerate(records) if record.id not in self._gated]
        asked = [records[index] for index in gated]
        generator = self._model.generator
        if provider:
            if self._depth.is_own and self._model.is_as_trained:
                provider.share(generator.policy)
            provider.prepare(asked)
        for index, attempts in reason(generator, asked, provider, self._gate, **sampling):
            yield gated[index], attempts
        for index, replies in self._model.respond([records[index] for index in plain], **sampling):
            yield plain[index], list(replies)


@dataclass(frozen=True)
class Measured:
    """A readout's reply, with the fields of a gated model's."""

    text: str
    result: "ToolResult"
    finished: bool = True
    draft: None = None
    probability: None = None
    generated: bool = True


class Readout:
    """The baseline with no language model: it measures the question's own points, and picks by the result."""

    may_think = False

    def __init__(self, depth: Depth) -> None:
        self._provider, self.name, self.inference_config = depth.provider, depth.name, InferenceConfig()
        self.identity: dict[str, Any] = {"model": self._provider.identity}

    def respond(self, records: Sequence[Record], **sampling: Any) -> Iterator[tuple[int, list[Any]]]:
        from mvstride.geoug.measuring import intrinsics_of, run_call, write_call

        if Ranks.of_this_process().count > 1 and self._provider.identity != "stored":
            take_gpu()
        for start in range(0, len(records), READOUT_BATCH):
            batch = records[start : start + READOUT_BATCH]
            for index, (record, depth) in enumerate(zip(batch, self._provider.depths(batch), strict=True)):
                comparison = comparison_of(record)
                assert comparison, "readout is asked comparisons only"
                call = write_call(comparison, boxes=True)
                result = run_call(call, depth, intrinsics_of(record, depth))
                answer = f"<answer>{comparison.pick(result.values)}</answer>" if result.values else ""
                yield start + index, [Measured(f"<think>{call} {result.text}</think>{answer}", result)]
