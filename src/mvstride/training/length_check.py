"""Whether a record fits a row of the run."""

from dataclasses import dataclass

from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.records.record import Image, Record, Video
from mvstride.training.recipe import SECTIONS


@dataclass(frozen=True)
class LengthCheck:
    """Counts a record's tokens. A record that does not fit a row is refused, never cut."""

    encoder: Encoder
    key: str
    row_tokens: int
    reply_tokens: int  # room to keep for a sampled reply; 0 in supervised training
    use_vllm: bool = False
    learns_targets: bool = False

    def __call__(self, record: Record) -> tuple[int, int]:
        if record.target and not self.learns_targets:
            sections = " or ".join(f"`{name}`" for name, kind in SECTIONS.items() if kind.learns_targets)
            raise UserError(f"has a target_{record.target.kind}, but the recipe has no {sections} section")
        if self.use_vllm and any(isinstance(item, Video) for item in record.media):
            raise UserError("vLLM rollouts take images but no video; set use_vllm: false")
        sequence = self.encoder.prompt(record) if self.reply_tokens else self.encoder.conversation(record)
        if self.use_vllm and any(isinstance(v.media, Image) and v.media.max_tokens for v in sequence.visuals):
            raise UserError(
                "its images must shrink to fit together, which vLLM cannot do; "
                "raise max_total_image_tokens or set use_vllm: false"
            )
        if (length := len(sequence)) + self.reply_tokens > self.row_tokens:
            reply = f" and max_completion_length {self.reply_tokens}" if self.reply_tokens else ""
            raise UserError(
                f"{length} tokens{reply} exceed row_tokens {self.row_tokens}; "
                "raise it or lower max_image_tokens or max_total_image_tokens"
            )
        return length, len(sequence.targets)
