"""How a model is asked: directly, with reasoning, or as an extension or a user's file defines."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mvstride import extensions
from mvstride.endpoint import Endpoint, Refusal
from mvstride.errors import UserError
from mvstride.evaluation.items import Verdict
from mvstride.inference import reply_limit
from mvstride.inference.backends import Backend
from mvstride.models.inference_config import InferenceConfig
from mvstride.provenance.user_code import load_hook, local_sources
from mvstride.records.formats.dialects import with_system_prompt
from mvstride.records.record import Message, Record


@dataclass
class ModeContext:
    """What all modes share during one call of `evaluate` or `ask`."""

    model: str | Path | Endpoint
    options: Mapping[str, Any]
    """The call's options by name, those of extensions included."""
    open_backend: Callable[[], Backend]
    shared: dict[str, Any] = field(default_factory=dict)
    """Where modes keep what they load, such as a second model, so that it is loaded once."""

    @cached_property
    def backend(self) -> Backend:
        return self.open_backend()


@dataclass(frozen=True)
class ModeSetup:
    """How a mode answers one benchmark."""

    backend: Backend
    content: dict[str, Any] = field(default_factory=dict)
    """Digests of what the replies depend on besides the model and the prompts. They join the provenance."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Further keys for score.json."""


@dataclass(frozen=True)
class Answer:
    """What `ask` returns. Its `str` is the reply's text."""

    text: str
    finished: bool
    """False if the token limit cut the reply off."""
    details: dict[str, Any] = field(default_factory=dict)
    """What the mode keeps of a reply besides its text, as in predictions.jsonl."""
    explanation: list[str] = field(default_factory=list)
    """Lines that say what the mode did."""
    warnings: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.text


class AnswerMode:
    """A way to answer questions. A subclass overrides what it does otherwise than a plain question would."""

    name = ""
    needs = ""
    """For messages: what a question must have for `can_answer` and `is_default_for` to accept it."""
    uses_model = True
    usual_limit = reply_limit.REASONING
    """Tokens for a reply, where neither the user nor the model's training sets a limit."""
    user_code: Mapping[Path, bytes] = {}
    """The source of the user's files that define it. `find_mode` fills this in."""

    def prompt(self, record: Record, config: InferenceConfig, instruction: str = "") -> Record:
        """What the model is shown.

        Args:
            record: The question, without its answer's turn.
            config: What the model was trained with, such as its system prompts.
            instruction: The benchmark's words that ask for a bare answer.
        """
        return record

    def can_answer(self, record: Record) -> bool:
        """Whether this question can be asked in this mode at all. The others are left out of the score."""
        return True

    def is_default_for(self, record: Record) -> bool:
        """Whether a model trained in this mode is asked this question in it, or else directly."""
        return True

    def suits(self, model: str | Path, options: Mapping[str, Any]) -> bool:
        """Whether `model` can answer in this mode under `options`. A pipeline skips the mode where not."""
        return True

    def is_as_trained(self, config: InferenceConfig) -> bool:
        """Whether the reply limit of the training that `config` describes applies to this mode."""
        return config.mode == self.name

    def default_limit(self, config: InferenceConfig, *, may_think: bool) -> int:
        """Tokens for a reply of the model that `config` describes. If it `may_think`, it needs many."""
        as_trained = self.is_as_trained(config)
        return reply_limit.default_limit(config, self.usual_limit, as_trained=as_trained, may_think=may_think)

    def may_think(self, backend: Backend) -> bool:
        """Whether `backend` may reason at length when it is asked in this mode."""
        return backend.may_think

    def set_up(self, records: Sequence[Record], context: ModeContext) -> ModeSetup:
        """Choose who answers. This runs before any weights load, so it is the place to refuse bad input.

        Args:
            records: The questions that are asked in this mode. The backend also gets those asked directly.
            context: The model's own backend, and the options.
        """
        return ModeSetup(context.backend)

    def details(self, reply: Any) -> dict[str, Any]:
        """What predictions.jsonl keeps of a `reply` of the backend, beside its text."""
        return {}

    def score(
        self,
        verdicts: Sequence[Verdict],
        rows: Mapping[str, Mapping[str, Any]],
        folder: Path,
        setup: ModeSetup,
    ) -> dict[str, Any]:
        """Further keys for score.json. Lines under the key "remarks" are printed below the score's table.

        Args:
            verdicts: Each question, with its reply and whether that was right.
            rows: The rows of predictions.jsonl, by id.
            folder: The score's folder, for any further files.
            setup: What `set_up` returned.
        """
        return {}

    def reply(self, record: Record, backend: Backend, context: ModeContext) -> Any:
        """The greedy reply of `backend` to one question."""
        config = backend.inference_config
        limit = context.options["max_new_tokens"] or self.default_limit(
            config, may_think=self.may_think(backend)
        )
        ((_, (reply,)),) = backend.respond(
            [self.prompt(record, config)], max_new_tokens=limit, temperature=0.0, samples=1, seed=0
        )
        if isinstance(reply, Refusal):
            raise UserError(reply.cause)
        return reply

    def ask(self, record: Record, context: ModeContext) -> Answer:
        """Answer the typed question `record`, for `mvstride ask`."""
        reply = self.reply(record, self.set_up([record], context).backend, context)
        unused = [f"--{name}" for name in extensions.ASK_OPTIONS if name in context.options]
        warnings = [f"the mode {self.name} does not use {' or '.join(unused)}"] if unused else []
        return Answer(reply.text.strip(), reply.finished, self.details(reply), warnings=warnings)


class Direct(AnswerMode):
    name = "direct"

    def prompt(self, record: Record, config: InferenceConfig, instruction: str = "") -> Record:
        *earlier, last = record.prompt
        last = Message(last.role, (*last.parts, f"\n{instruction}")) if instruction else last
        return with_system_prompt(replace(record, messages=(*earlier, last)), config.direct_prompt)

    def may_think(self, backend: Backend) -> bool:
        asked = "<think>" in (backend.inference_config.direct_prompt or "")
        return backend.may_think and (asked or not getattr(backend, "has_thinking_switch", False))

    def default_limit(self, config: InferenceConfig, *, may_think: bool) -> int:
        usual = reply_limit.TRAINED_DIRECT if config.longest_reply else reply_limit.DIRECT
        as_trained = self.is_as_trained(config)
        return reply_limit.default_limit(config, usual, as_trained=as_trained, may_think=may_think)


class Reasoning(AnswerMode):
    name = "reasoning"

    def prompt(self, record: Record, config: InferenceConfig, instruction: str = "") -> Record:
        return with_system_prompt(replace(record, messages=record.prompt), config.reasoning_prompt)

    def is_default_for(self, record: Record) -> bool:
        """False for Levels I and II, which every stage trains with direct answers only."""
        return record.meta.get("level") not in (1, 2)


DIRECT, REASONING = Direct(), Reasoning()
_BUILT_IN = {mode.name: mode for mode in (DIRECT, REASONING)}


def find_mode(name: str) -> AnswerMode:
    """A built-in mode, an extension's, or the `MODE` of the Python file `name`, which it is named after."""
    if not name.endswith(".py"):
        return _BUILT_IN.get(name) or extensions.load("modes", name)
    if not isinstance(mode := copy(load_hook(name, "MODE", key="mode")), AnswerMode):
        raise UserError(
            f"mode: the MODE of {name} must be an instance of a subclass of {__name__}.AnswerMode"
        )
    mode.name, mode.user_code = Path(name).name, local_sources([Path(name).expanduser()])
    return mode
