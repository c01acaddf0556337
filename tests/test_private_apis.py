"""Each private part of another library is still there, and still does what we use it for."""

import ast
import importlib.util
import inspect
import re
from pathlib import Path

import pytest
import torch

from mvstride import private_apis
from mvstride.models.loader import load_weights


@pytest.fixture
def model(model_folder):
    return load_weights(model_folder(), torch.float32)


def test_no_other_module_reaches_into_a_library():
    """The first three are a named tuple's public methods, and the others are Python's own."""
    allowed, found = {"_replace", "_asdict", "_make", "_exit", "_current_frames", "_getframe"}, []
    files = sorted(Path(private_apis.__file__).parent.rglob("*.py"))
    for path in set(files) - {Path(private_apis.__file__)}:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls", "super()"):
                names = {node.attr} - own
            elif isinstance(node, ast.ImportFrom) and not node.module.startswith("mvstride"):
                names = {*node.module.split("."), *(alias.name for alias in node.names)}
            else:
                continue
            found += [f"{path.name}: {name}" for name in names - allowed if re.match("_[a-zA-Z]", name)]
    assert len(files) > 100 and found == []


def test_a_marked_length_compiles_once_and_a_limit_is_an_error(monkeypatch):
    for name in ("recompile_limit", "fail_on_recompile_limit_hit"):
        monkeypatch.setattr(torch._dynamo.config, name, getattr(torch._dynamo.config, name))
    private_apis.fail_past_recompile_limit(1)
    double = torch.compile(lambda values: values * 2, backend="eager")
    for length in (3, 5):
        private_apis.mark_dynamic(values := torch.ones(length), [0])
        double(values)
    with pytest.raises(private_apis.recompile_limit_error()):
        double(torch.ones(2, 2))


def test_the_delta_rules_fallbacks_are_the_models_own_functions():
    """On a fresh copy of the module, since a policy replaces two of them."""
    spec = importlib.import_module("transformers.models.qwen3_5.modeling_qwen3_5").__spec__
    spec.loader.exec_module(modeling := importlib.util.module_from_spec(spec))
    for function in private_apis.delta_rule_functions(modeling):
        assert inspect.getfile(private_apis.pytorch_fallback(function)) == spec.origin


def test_norms_and_nested_tensors():
    norms = private_apis.fp32_norms([torch.tensor([3, 4], dtype=torch.bfloat16)])
    assert norms.dtype == torch.float32 and norms.tolist() == [5]
    assert private_apis.map_tensors(torch.Tensor.item, {"a": [torch.ones(()), "b"]}) == {"a": [1, "b"]}


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednns_linear_takes_transposed_factors():
    inputs, weight, bias = torch.randn(5, 3).T, torch.randn(5, 4).T, torch.randn(4)
    torch.testing.assert_close(private_apis.onednn_linear(inputs, weight, bias), inputs @ weight.T + bias)


def test_the_default_store_is_the_groups_own():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        private_apis.default_store().set("key", "value")
        assert any(key.endswith("key") for key in store.list_keys())
    finally:
        torch.distributed.destroy_process_group()


def test_hooks_are_taken_off_and_put_back():
    module, calls = torch.nn.Identity(), []
    module.register_forward_pre_hook(lambda *_: calls.append("before"))
    module.register_forward_hook(lambda *_: calls.append("after"))
    with private_apis.without_forward_hooks([module]):
        module(torch.ones(1))
    module(torch.ones(1))
    assert calls == ["before", "after"]


def test_transformers_calls_what_we_replace(model):
    decoder, calls = model.model.language_model, []
    setattr(decoder, private_apis.DEEPSTACK_METHOD, lambda hidden, *given: calls.append(given) or hidden)
    layer = decoder.layers[1]
    layer.gradient_checkpointing = layer.training = True
    setattr(layer, private_apis.CHECKPOINT_FUNCTION, lambda run, *given: calls.append("layer") or run(*given))
    tokens = torch.ones(1, 3, dtype=torch.long)
    decoder(tokens, visual_pos_masks="places", deepstack_visual_embeds=["features"], use_cache=False)
    assert calls == [("places", "features"), "layer"]


def test_the_attention_implementation_is_the_one_that_runs(model):
    tokens, config = torch.ones(1, 3, dtype=torch.long), model.config.text_config
    private_apis.set_attention_implementation(config, "eager")
    assert private_apis.attention_implementation(config) == "eager"
    assert model(tokens, output_attentions=True).attentions[0].shape[-2:] == (3, 3)


def test_the_hub_kernels_wrapper_comes_off(model):
    attention = model.model.language_model.layers[0].self_attn
    private_apis.unwrap_hub_kernels(attention)
    assert "kernels" not in Path(attention.forward.__code__.co_filename).parts


def test_weights_are_renamed_to_and_from_their_older_names(model_folder):
    model = load_weights(model_folder("qwen2_5_vl"), torch.float32)
    old, new = "model.norm.weight", "model.language_model.norm.weight"
    assert private_apis.with_stored_names(model, {new: model.get_parameter(new)}).keys() == {old}
    assert private_apis.todays_names(model)(old) == new


def test_a_universal_checkpoint_gives_its_steps(tmp_path):
    (tmp_path / "weight").mkdir()
    torch.save(torch.tensor(3.0), tmp_path / "weight/step.pt")
    assert private_apis.universal_steps({}, tmp_path, ["weight"]) == {"weight": 3}


def test_deepspeed_has_the_parts_that_we_use(monkeypatch):
    """tests/training/test_zero.py shows on two ranks that they still do their work."""
    import deepspeed
    from deepspeed.runtime.zero.stage_1_and_2 import DeepSpeedZeroOptimizer
    from deepspeed.utils import groups

    engine = deepspeed.DeepSpeedEngine
    assert "_coalesce_grad_reduction" in inspect.getsource(DeepSpeedZeroOptimizer.process_gradients)
    assert "inside_no_sync_ctxt" in inspect.getsource(engine._backward_epilogue)
    for half in ("_save_checkpoint", "_save_zero_checkpoint"):
        assert f"self.{half}(" in inspect.getsource(engine.save_checkpoint)
    assert "self._get_ckpt_name(" in inspect.getsource(engine._save_checkpoint)
    assert "self._get_zero_ckpt_name(" in inspect.getsource(engine._save_zero_checkpoint)
    assert "deepspeed_shm_comm" in deepspeed.ops.__compatible_ops__

    monkeypatch.setattr(groups, "_WORLD_GROUP", None)
    monkeypatch.setattr(groups.dist, "is_initialized", lambda: True)
    private_apis.set_deepspeed_world_group("ours")
    assert groups._get_data_parallel_group() == "ours"
