"""Which fast paths evaluation and `ask` take, and the self-check on a GPU before their first reply.

Many commands answer questions, so these few settings come from the environment and not from options.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Literal

from mvstride.errors import UserError
from mvstride.inference.sampler import Sampler
from mvstride.inference.self_check import MismatchError, SelfCheck
from mvstride.models.policy import Policy
from mvstride.records.media.loading import probe
from mvstride.records.record import Record
from mvstride.settings import Settings, validate

WORTH_COMPILING = 64  # replies


def variable(key: str) -> str:
    return f"MVSTRIDE_{key.upper()}"


class GpuSettings(Settings):
    """As the recipe keys of these names."""

    torch_compile: bool = True
    attn_implementation: Literal["flex_attention", "sdpa"] = "flex_attention"
    self_check: bool = True
    speculative_decoding: bool = True


class GpuInference:
    def __init__(self, policy: Policy) -> None:
        given = {
            key: os.environ[variable(key)] for key in GpuSettings.model_fields if variable(key) in os.environ
        }
        self.settings = validate(GpuSettings, given, "the MVSTRIDE_ environment variables")
        policy.flex &= self.settings.attn_implementation == "flex_attention"
        self.policy = policy
        self.sampler = Sampler(
            policy,
            cuda_graphs=self.settings.torch_compile,
            speculative_decoding=self.settings.speculative_decoding,
        )
        self._checked: set[bool] = set()  # compiled or not

    def prepare(self, records: Sequence[Record], rollouts: int, temperature: float) -> None:
        """Call it before sampling these records. On a CPU it does nothing."""
        policy, settings = self.policy, self.settings
        if policy.device.type != "cuda" or not records:
            return
        if settings.torch_compile and policy.flex and len(records) * rollouts >= WORTH_COMPILING:
            policy.compile_layers()
        if settings.self_check and policy.compiled not in self._checked:
            check = SelfCheck(policy, _probed(records))
            try:
                check.forest()
                check.sampler(
                    rollouts,
                    temperature,
                    cuda_graphs=settings.torch_compile,
                    speculative_decoding=settings.speculative_decoding,
                )
            except MismatchError as error:
                raise UserError(error.message(lambda key, value: f"{variable(key)}={value}")) from None
            self._checked.add(policy.compiled)
            print(check.report(), file=sys.stderr)


def _probed(records: Sequence[Record]) -> Iterable[Record]:
    for record in records:
        try:
            yield probe(record)
        except UserError as error:
            raise UserError(f"record {record.id}: {error}") from None
