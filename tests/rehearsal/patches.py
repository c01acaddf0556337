"""All that a rehearsal changes in the product: what needs real values, real weights or a large disk."""

import torch
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.integrations import is_deepspeed_zero3_enabled

from mvstride.inference import self_check
from mvstride.inference.decoding import decoder, draws
from mvstride.training import trainer
from mvstride.training.planning import resources

MEAN_REPLY = 700  # tokens; a reply ends at random, so now and then one reaches the limit of 3,072
FORESEEABLE = 0.75  # the share of tokens that drafts can learn to guess

checkpoint_bytes = []
"""Of each file that this rank would have written."""


def _untouched_weights(folder, *, dtype, **_):
    """Memory that is never written costs no RAM."""
    config = AutoConfig.from_pretrained(folder)
    if is_deepspeed_zero3_enabled():  # each weight is sharded as it is made, on the GPU
        model = AutoModelForImageTextToText.from_config(config, dtype=dtype)
    else:
        with torch.device("meta"):
            model = AutoModelForImageTextToText.from_config(config, dtype=dtype)
        model.to_empty(device="cpu")
    return model.eval(), {"missing_keys": []}


def _script_replies():
    """The real choice of tokens runs, but its logits mean nothing."""
    start, stop = decoder.Decoder.__init__, []

    def note_the_stop_token(decoder, policy, *others):
        stop[:] = policy.stop_tokens[:1]
        start(decoder, policy, *others)

    def scripted(choose):
        def with_scripted_tokens(logits, uniform, inserted, *settings):
            choose(logits, uniform, inserted, *settings)
            tokens = (uniform * torch.where(uniform < FORESEEABLE, 4, 1000)).long() + 300
            tokens = torch.where(uniform < 1 / MEAN_REPLY, stop[0], tokens)
            return torch.where(inserted == draws.DRAWN, tokens, inserted), torch.zeros_like(uniform)

        return with_scripted_tokens

    compiled = scripted(draws.compiled_choose())
    decoder.Decoder.__init__, draws.choose = note_the_stop_token, scripted(draws.choose)
    draws.compiled_choose = lambda: compiled


def _count_checkpoints():
    def save(state, path):
        checkpoint_bytes.append(sum(t.nbytes for t in tree_leaves(state) if isinstance(t, torch.Tensor)))
        path.touch()

    torch.save = save
    resources.HostNeeds.refuse_small_disk = lambda *_: None
    resources.memory_limit = lambda: 2**40
    trainer.export = lambda *_: None


def _take_gradients_as_finite():
    """Large results are never computed, so they hold whatever the memory held."""
    from deepspeed.runtime.zero import stage3, stage_1_and_2

    for optimizer in (stage_1_and_2.DeepSpeedZeroOptimizer, stage3.DeepSpeedZeroOptimizer_Stage3):

        def has_overflow(*args, checked=optimizer.has_overflow, **kwargs):
            checked(*args, **kwargs)
            return False

        optimizer.has_overflow = has_overflow


def apply(*, zero):
    AutoModelForImageTextToText.from_pretrained = _untouched_weights
    self_check.within = lambda *_: True
    _script_replies()
    _count_checkpoints()
    if zero:
        _take_gradients_as_finite()
