import json
import shutil

import pytest
import torch
import transformers as hf

from mvstride.errors import UserError
from mvstride.models import tiny
from mvstride.models.families import load_family
from mvstride.models.loader import load_weights
from mvstride.models.location import model_digests
from tests.support import INFERENCE_CONFIG, WORDS, load_policy, random_records, stock_log_probs
from tests.training.support import metrics, run
from tests.tutorials.support import blocks

[ADAPTER] = blocks("4-your-own-model-family.md")
TEMPLATE = (
    "{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
    "{{ '<image>' if part.type == 'image' else ' ' + part.text }}{% endfor %}</s>{% endfor %}"
    "{{ 'assistant:' if add_generation_prompt else '' }}"
)


def write_llava(folder, **text):
    tokenizer = tiny.train_tokenizer(WORDS * 9, 400)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image>", "</s>"]})
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)
    options = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
    hf.LlavaProcessor(images, tokenizer, 8, chat_template=TEMPLATE, **options).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = hf.LlavaConfig(
        vision_config={**sizes, "image_size": 32, "patch_size": 8},
        text_config={"model_type": "llama", "vocab_size": len(tokenizer), "initializer_range": 0.1, **sizes}
        | text,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    torch.manual_seed(0)
    hf.LlavaForConditionalGeneration(config).save_pretrained(folder)
    return folder


@pytest.fixture
def adapter(experiment):
    (experiment / "families").mkdir()
    (experiment / "families/llava.py").write_text(ADAPTER)
    return experiment / "families/llava.py"


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    return write_llava(tmp_path_factory.mktemp("llava"))


def test_the_tutorials_family_equals_the_stock_model_trains_and_answers(
    adapter, llava, images, data, mvstride, capsys
):
    policy, records = load_policy(llava), random_records(images, 0)
    ours = policy(policy.collate([policy.encoder.conversation(record) for record in records]))
    stock = load_weights(llava, torch.float32)
    torch.testing.assert_close(ours, torch.cat([stock_log_probs(stock, policy.family, r) for r in records]))
    folder = run(llava, data, "runs/llava")
    assert "self-check passed" in capsys.readouterr().out and metrics(folder)[-1]["grad_norm"] > 0
    assert mvstride("ask", folder / "final", images[0], "--question", "left", "--max-new-tokens", 3)


def test_a_mistake_in_the_adapter_stops_the_run_and_an_edit_is_another_model(adapter, llava, data):
    before = model_digests(llava)
    adapter.write_text(ADAPTER.replace("np.tile(steps, (3, 1))", "np.tile(steps // 4, (3, 1))"))
    assert model_digests(llava) != before
    with pytest.raises(UserError, match="self-check failed in the forest's mask, positions or images"):
        run(llava, data, "runs/llava")


def test_without_an_adapter_the_error_names_the_file_to_write(experiment, llava):
    with pytest.raises(UserError, match=r"supports idefics3, .*write families/llava\.py"):
        load_family(llava, INFERENCE_CONFIG)


def test_a_sliding_window_is_refused_by_the_config_and_by_the_layer(adapter, llava, images, tmp_path):
    windowed = write_llava(
        tmp_path / "mistral", model_type="mistral", sliding_window=8, num_key_value_heads=2
    )
    with pytest.raises(UserError, match="needs sliding_window"):
        load_family(windowed, INFERENCE_CONFIG)
    policy = load_policy(llava, model=load_weights(windowed, torch.float32))
    with pytest.raises(UserError, match="needs a sliding window"):
        policy(policy.collate([policy.encoder.conversation(random_records(images, 0)[0])]))


def test_a_built_in_family_with_windowed_layers_is_refused_too(model_folder, tmp_path):
    folder = shutil.copytree(model_folder("qwen2_5_vl"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= {
        "use_sliding_window": True,
        "layer_types": ["full_attention", "sliding_attention"],
    }
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="needs sliding_attention"):
        load_family(folder, INFERENCE_CONFIG)
