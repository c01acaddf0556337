"""Chat templates that open a think block, and tokenizers with special tokens of their own."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from mvstride.batching.encoder import Encoder
from mvstride.errors import UserError
from mvstride.inference.sampler import Rollout
from mvstride.models.families import load_family
from mvstride.models.inference_config import REASONING_PROMPT
from mvstride.training.rewards import Reward, Scorer
from tests.support import INFERENCE_CONFIG, WRITERS, chat

THINKING = (Path(__file__).parent / "thinking.jinja").read_text(encoding="utf-8")
CHAIN = "<think>the camera turns</think><answer>B. left</answer>"


def encoder_of(folder, template=None, added=()):
    family = load_family(folder, INFERENCE_CONFIG)
    family.processor.chat_template = template or family.processor.chat_template
    family.processor.tokenizer.add_tokens(list(added), special_tokens=True)
    return Encoder(family.processor, family)


def learned(encoder, record):
    sequence = encoder.conversation(record)
    return encoder.tokenizer.decode(sequence.tokens[sequence.targets])


def with_reply(record, index, **changes):
    turns = list(record.messages)
    turns[index] = replace(turns[index], **changes)
    return replace(record, messages=tuple(turns))


@pytest.fixture(scope="module")
def thinking(model_folder):
    return encoder_of(model_folder(), THINKING)


@pytest.mark.parametrize("family", WRITERS)
def test_an_ordinary_template_opens_nothing(model_folder, family):
    assert encoder_of(model_folder(family)).reply_prefix_of(chat(0, "is")) == ""


def test_a_chain_is_learned_from_where_the_prompt_leaves_off(thinking):
    record = chat(0, "is", CHAIN)
    assert thinking.reply_prefix == "<think>\n"
    assert learned(thinking, record) == "the camera turns\n</think>\n\n<answer>B. left</answer><|im_end|>"
    sequence = thinking.conversation(record)
    assert sequence.tokens[: sequence.targets[0]].tolist() == thinking.prompt(record).tokens.tolist()


def test_direct_replies_close_the_block_that_the_template_opened(thinking):
    assert learned(thinking, chat(0, "is", "left", "the", "3")) == "left<|im_end|>\n</think>\n\n3<|im_end|>"


def test_reasoning_that_the_template_drops_is_refused_only_if_it_is_to_be_learned(thinking):
    record = chat(0, "is", CHAIN, "the", "<think>chair</think>3")
    with pytest.raises(UserError, match="drops part of the reply '<think>the camera"):
        thinking.conversation(record)
    assert learned(thinking, with_reply(record, 1, weight=0)) == "chair\n</think>\n\n3<|im_end|>"
    assert learned(thinking, with_reply(record, 3, weight=0)).startswith("the camera turns\n</think>")


def test_a_span_without_loss_is_found_in_a_rewritten_reply(thinking):
    start = CHAIN.index(" camera")
    record = with_reply(chat(0, "is", CHAIN), 1, masked_spans=((start, start + len(" camera")),))
    assert learned(thinking, record) == "the turns\n</think>\n\n<answer>B. left</answer><|im_end|>"


@pytest.fixture(scope="module", params=["own", "qwen3_5_think", "qwen3_5_nothink", "qwen3_6", "qwen3_8"])
def switched(request, model_folder):
    """TRL ships the real templates. Large models think by default, and small ones do not."""
    if request.param == "own":
        return encoder_of(model_folder("qwen3_5"))
    path = Path(find_spec("trl").origin).parent / "chat_templates" / f"{request.param}.jinja"
    if not path.exists():
        pytest.skip("this version of TRL lacks the template")
    return encoder_of(model_folder("qwen3_5"), path.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("system", "reply", "opening", "expected"),
    [
        ("", "B", "<think>\n\n</think>\n\n", "B"),
        ("Think.", CHAIN, "<think>\n\n</think>\n\n", CHAIN),
        (REASONING_PROMPT, CHAIN, "<think>\n", "the camera turns\n</think>\n\n<answer>B. left</answer>"),
    ],
    ids=["direct", "unasked", "asked"],
)
def test_thinking_is_on_where_the_prompt_names_its_tag(switched, system, reply, opening, expected):
    record = chat(0, "is", reply, system=system)
    sequence, prompt = switched.conversation(record), switched.prompt(record).tokens
    assert switched.tokenizer.decode(prompt).endswith(f"<|im_start|>assistant\n{opening}")
    assert sequence.tokens[: sequence.targets[0]].tolist() == prompt.tolist()
    assert learned(switched, record) == f"{expected}<|im_end|>"

    tokens = sequence.tokens[sequence.targets]
    reward = Reward(str(Path(__file__).parents[2] / "rewards/format.py"))
    [group] = Scorer([reward], [], switched)(
        [record], [[Rollout(tokens, 0 * tokens, True, tokens >= 0)]], None
    )
    assert "".join(group.texts[0].split()) == "".join(reply.split())
    assert group.rewards.tolist() == [reply == CHAIN]


def test_every_direct_reply_of_a_conversation_is_learned_with_thinking_off(switched):
    assert learned(switched, chat(0, "is", "left", "the", "3")) == "left<|im_end|>3<|im_end|>"


def test_an_added_token_is_one_token_and_comes_back_in_a_reply(model_folder):
    encoder = encoder_of(model_folder(), added=["<SEG>"])
    assert encoder.encode("<SEG>") == [encoder.tokenizer.convert_tokens_to_ids("<SEG>")]
    sequence = encoder.conversation(chat(0, "is", "<SEG><|im_end|>"))
    reply = sequence.tokens[sequence.targets].tolist()
    assert reply[:1] == encoder.encode("<SEG>")
    assert reply.count(encoder.tokenizer.eos_token_id) == 1
    assert encoder.decode(reply) == "<SEG><|im_end|>"


def test_qwens_box_tokens_are_one_token_each(samples):
    encoder = encoder_of(samples / "qwen3-vl" / "4B-Instruct")
    reply = "<|object_ref_start|>mug<|object_ref_end|><|box_start|>(10,20),(30,40)<|box_end|>"
    sequence = encoder.conversation(chat(0, "Find the mug.", reply))
    assert sequence.tokens[sequence.targets].tolist() == encoder.tokenizer.encode(f"{reply}<|im_end|>")
    assert len(encoder.encode("<|vision_pad|><|endoftext|><|im_start|>")) > 3
    assert encoder.reply_prefix == ""


def test_a_tokenizer_without_its_vocabulary_is_refused(model_folder, tmp_path):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    (folder / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="has no vocabulary"):
        load_family(folder, INFERENCE_CONFIG)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda config: config.update(quantization_config={"quant_method": "awq"}), "quantized with awq"),
        (lambda config: config["text_config"].update(vocab_size=200), "has embeddings for 200"),
    ],
)
def test_a_model_that_cannot_be_trained_is_refused_before_its_weights(model_folder, tmp_path, change, cause):
    folder = shutil.copytree(model_folder(), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=cause):
        load_family(folder, INFERENCE_CONFIG)
