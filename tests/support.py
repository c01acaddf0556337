"""Tiny models of each family, seeded records, and the stock transformers path to compare with."""

import json
import random
from copy import deepcopy
from tempfile import TemporaryDirectory

import av
import numpy as np
import PIL.Image
import torch
import transformers as hf

from mvstride.batching.video import choose_frames, read_frames
from mvstride.models import tiny
from mvstride.models.families import load_family
from mvstride.models.inference_config import InferenceConfig
from mvstride.models.loader import load_weights
from mvstride.models.policy import Policy
from mvstride.records.media.loading import load_image, probe
from mvstride.records.record import Image, Message, Record, Video

CPU = torch.device("cpu")
DEVICE = (
    torch.device("cuda") if torch.cuda.is_available() else CPU
)  # conftest.py hides a GPU unless it is asked for
WORDS = ["left", "right", "chair", "table", "behind", "turns", "the", "camera", "3", "is", "où"]
INFERENCE_CONFIG = InferenceConfig(max_image_tokens=24, max_video_tokens=24, max_video_frames=6)


def _save(folder, model_class, config, processor, stop):
    torch.manual_seed(0)
    model = model_class(config)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            parameter.data.normal_(std=0.08)
    tiny.lengthen_memory(model)
    model.generation_config.eos_token_id = processor.tokenizer.convert_tokens_to_ids(stop)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def write_qwen25(folder):
    vision = {"depth": 2, "patch_size": 14, "window_size": 56, "fullatt_block_indexes": [1]}
    changes = {"vision_config": vision | {"tokens_per_second": 2}, "tie_word_embeddings": True}
    return tiny.write_tiny_model(folder, WORDS * 9, family="qwen2_5_vl", vocabulary=400, **changes)


def write_qwen3_moe(folder):
    tokenizer = tiny.train_tokenizer(WORDS * 9, 400)
    values = tiny.make_config(tokenizer).to_dict()
    for section in (values, values["text_config"], values["vision_config"]):
        del section["model_type"]
    values["text_config"] |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
    config, processor = hf.Qwen3VLMoeConfig(**values), tiny.make_processor(tokenizer)
    return _save(folder, hf.Qwen3VLMoeForConditionalGeneration, config, processor, "<|im_end|>")


def write_qwen3_5_moe(folder):
    """Its last layer is recurrent, as in a model that was cut short."""
    dense, processor = tiny.qwen3_5_parts(tiny.train_tokenizer(WORDS * 9, 400))
    values = dense.to_dict()
    for section in (values, values["text_config"], values["vision_config"]):
        del section["model_type"]
    del values["text_config"]["intermediate_size"]
    values["text_config"] |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    values["text_config"] |= {"shared_expert_intermediate_size": 32, "num_hidden_layers": 2}
    values["text_config"]["layer_types"] = ["full_attention", "linear_attention"]
    config = hf.Qwen3_5MoeConfig(**values)
    return _save(folder, hf.Qwen3_5MoeForConditionalGeneration, config, processor, "<|im_end|>")


def write_qwen3_5(folder):
    text = {"num_hidden_layers": 3, "layer_types": ["linear_attention", "linear_attention", "full_attention"]}
    return tiny.write_tiny_model(folder, WORDS * 9, family="qwen3_5", vocabulary=400, text_config=text)


def write_smolvlm(folder):
    template = (
        "{% for turn in messages %}{{ turn.role }}:{% for part in turn.content %}"
        "{{ '<image>' if part.type == 'image' else ' ' + part.text }}{% endfor %}"
        "{{ '<end_of_utterance>\\n' }}"
        "{% endfor %}{{ 'assistant:' if add_generation_prompt else '' }}"
    )
    images = hf.Idefics3ImageProcessor(max_image_size={"longest_edge": 32}, size={"longest_edge": 128})
    processor = hf.Idefics3Processor(images, tiny.train_tokenizer(WORDS * 9, 400), 4, template)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = hf.Idefics3Config(
        text_config={
            "model_type": "llama",
            "vocab_size": len(processor.tokenizer),
            **sizes,
            "num_key_value_heads": 2,
        },
        vision_config={**sizes, "image_size": 32, "patch_size": 8},
        image_token_id=processor.image_token_id,
        pad_token_id=0,
    )
    return _save(folder, hf.Idefics3ForConditionalGeneration, config, processor, "<end_of_utterance>")


def edit_config(folder, change):
    path = folder / "config.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return folder


def write_qwen2(folder):
    """Laid out as the published 2B: tied, with the text's settings at the top of config.json."""
    tokenizer = tiny.train_tokenizer(WORDS * 9, 400)
    values = {k: v for k, v in tiny.make_config(tokenizer).to_dict().items() if k.endswith("_token_id")}
    values |= {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    values |= {"num_key_value_heads": 2, "vocab_size": len(tokenizer), "tie_word_embeddings": True}
    values |= {"rope_scaling": {"type": "mrope", "mrope_section": [4, 2, 2]}, "rope_theta": 100.0}
    values |= {"sliding_window": 32768, "use_sliding_window": False, "bos_token_id": 0, "eos_token_id": 0}
    values["vision_config"] = {"depth": 2, "embed_dim": 32, "hidden_size": 64, "num_heads": 2}
    parts = hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor()
    config, processor = hf.Qwen2VLConfig(**deepcopy(values)), hf.Qwen2VLProcessor(*parts, tiny.CHAT_TEMPLATE)
    _save(folder, hf.Qwen2VLForConditionalGeneration, config, processor, "<|im_end|>")
    return edit_config(folder, lambda _: values | {"model_type": "qwen2_vl"})


def internvl_processor(tokenizer, side, tile_tokens):
    """As InternVL3.5's, whose video processor keeps a default size that does not fit the tower."""
    template = (
        "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' }}{% for part in turn.content %}"
        "{{ {'image': '<IMG_CONTEXT>\\n', 'video': '<video>\\n'}.get(part.type, part.text) }}{% endfor %}"
        "{{ '<|im_end|>\\n' }}{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt else '' }}"
    )
    named = {"start_image_token": "<img>", "end_image_token": "</img>"}
    named |= {"context_image_token": "<IMG_CONTEXT>", "video_token": "<video>"}
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        tokenizer = hf.AutoTokenizer.from_pretrained(folder, extra_special_tokens=named)
    images = hf.GotOcr2ImageProcessor(size={"height": side, "width": side})
    return hf.InternVLProcessor(images, tokenizer, hf.InternVLVideoProcessor(), tile_tokens, template)


def write_internvl(folder):
    """Laid out as the published InternVL3.5, in whose config.json only the text says that it is untied."""
    processor = internvl_processor(tiny.train_tokenizer(WORDS * 9, 400), 32, 4)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    text = {"vocab_size": len(processor.tokenizer), "num_key_value_heads": 2, "head_dim": 16}
    config = hf.InternVLConfig(
        text_config={"model_type": "qwen3", **sizes, **text},
        vision_config={**sizes, "image_size": 32, "patch_size": 8, "attention_bias": True},
        image_token_id=processor.image_token_id,
        image_seq_length=4,
        tie_word_embeddings=False,
    )
    _save(folder, hf.InternVLForConditionalGeneration, config, processor, "<|im_end|>")
    return edit_config(folder, lambda values: {k: v for k, v in values.items() if k != "tie_word_embeddings"})


WRITERS = {
    "qwen3_vl": lambda folder: tiny.write_tiny_model(folder, WORDS * 9, vocabulary=400),
    "qwen3_vl_moe": write_qwen3_moe,
    "qwen2_5_vl": write_qwen25,
    "qwen2_vl": write_qwen2,
    "internvl": write_internvl,
    "qwen3_5": write_qwen3_5,
    "qwen3_5_moe": write_qwen3_5_moe,
    "smolvlm": write_smolvlm,
}


def load_policy(folder, inference_config=INFERENCE_CONFIG, dtype=torch.float32, model=None, device=CPU):
    return Policy(model or load_weights(folder, dtype), load_family(folder, inference_config), device).to(
        device
    )


def write_images(folder, count=6, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(seed)
    paths = [folder / f"{index}.png" for index in range(count)]
    for path in paths:
        height, width = generator.integers(40, 170, 2)
        PIL.Image.fromarray(generator.integers(0, 256, (height, width, 3), np.uint8)).save(path)
    return paths


def write_video(path, frames=31, size=(96, 64)):
    generator = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=10)
        stream.width, stream.height = size
        for _ in range(frames):
            pixels = generator.integers(0, 256, (size[1], size[0], 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def chat(name, *turns, system=""):
    """A probed record from alternating user and assistant turns, each a text or a tuple of parts."""
    messages = [Message("system", (system,))] if system else []
    for index, turn in enumerate(turns):
        messages.append(
            Message("assistant" if index % 2 else "user", turn if type(turn) is tuple else (turn,))
        )
    return probe(Record(str(name), tuple(messages)))


def random_records(images, seed, count=10):
    """Records of 0 to 5 images and 1 or 2 exchanges that share images, questions and parts of answers."""
    draw = random.Random(seed)
    pool = [Image(str(path)) for path in images]

    def text():
        return " ".join(draw.choices(WORDS[: draw.choice([2, len(WORDS)])], k=draw.randint(1, 6)))

    views = [tuple(draw.choices(pool, k=5)) for _ in range(2)]
    questions = [text() for _ in range(3)]
    records = []
    for index in range(count):
        turns = [(*draw.choice(views)[: draw.choice([0, 1, 2, 2, 5])], draw.choice(questions)), text()]
        if draw.random() < 0.3:
            turns += [(text(), *draw.choices(pool, k=draw.randint(0, 1))), text()]
        records.append(chat(index, *turns, system=draw.choice(["", "", "the camera"])))
    return records


def stock_inputs(family, messages, *, open_reply=False):
    """One call of the model's processor on a whole chat, as a user of transformers would make it."""
    images, videos, turns = [], [], []
    extra = {}
    for message in messages:
        content = []
        for part in message.parts:
            if isinstance(part, str):
                content.append({"type": "text", "text": part})
            elif isinstance(part, Image):
                content.append({"type": "image"})
                images.append(load_image(part))
            else:
                assert isinstance(part, Video)
                chosen = choose_frames(part, family.inference_config.max_video_frames)
                frames = read_frames(part, chosen)
                if family.config.model_type == "idefics3":
                    content += [{"type": "image"}] * len(frames)
                    images += [PIL.Image.fromarray(frame) for frame in frames]
                    extra = {"images_kwargs": {"do_image_splitting": False, "size": family.tile}}
                    continue
                content.append({"type": "video"})
                videos.append(frames)
                if family.config.model_type == "internvl":
                    tile = dict(family.processor.image_processor.size)
                    extra = {"videos": videos, "videos_kwargs": {"size": tile}}
                    continue
                size = dict(
                    zip(("shortest_edge", "longest_edge"), family.video_pixel_range(len(frames)), strict=True)
                )
                options = {"size": size, "do_sample_frames": False, "cap_pixels_per_frame": False}
                extra = {"videos": videos, "videos_kwargs": {"video_metadata": [chosen], **options}}
        turns.append({"role": message.role, "content": content})
    text = family.processor.apply_chat_template(turns, add_generation_prompt=open_reply, tokenize=False)
    return family.processor(text=[text], images=images or None, return_tensors="pt", **extra)


def stock_log_probs(model, family, record):
    """The stock model's log-probabilities of each assistant turn's tokens, its end-of-turn token included."""
    inputs = stock_inputs(family, record.messages)
    ids = inputs["input_ids"][0]
    end_of_turn = family.processor.tokenizer.convert_tokens_to_ids(family.end_of_turn)
    targets = []
    for index, message in enumerate(record.messages):
        if message.role == "assistant":
            prompt = stock_inputs(family, record.messages[:index], open_reply=True)["input_ids"][0].tolist()
            # Qwen3.5's prompt ends in a think block, which only the last reply keeps.
            start = next((n for n, token in enumerate(prompt) if token != ids[n]), len(prompt))
            targets += range(start, ids.tolist().index(end_of_turn, start) + 1)
    targets = torch.tensor(targets)
    logits = model(**inputs, use_cache=False).logits[0, targets - 1]
    return logits.float().log_softmax(-1).gather(1, ids[targets, None])[:, 0]


def gradients(model):
    return {
        name: torch.zeros_like(p) if p.grad is None else p.grad.clone()
        for name, p in model.named_parameters()
        if p.requires_grad
    }


def assert_same_tensors(ours, theirs, tolerance=1e-4):
    """Each tensor within `tolerance` of its norm. One that is all but zero is judged by the others' norms."""
    assert ours.keys() == theirs.keys()
    floor = 1e-2 * torch.stack([tensor.float().norm() for tensor in theirs.values()]).mean()
    assert floor > 0
    for name, expected in theirs.items():
        error = (ours[name].float() - expected.float()).norm() / expected.float().norm().clamp(min=floor)
        assert error < tolerance, f"{name} differs by {error:.1e}"
