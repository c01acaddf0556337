"""Comparison questions about a wall whose left half is nearer, and a scripted model that answers them."""

import io
from types import SimpleNamespace

import numpy as np
import PIL.Image

from mvstride.evaluation.comparison import Comparison, Thing, comparison_of
from mvstride.geoug.measuring import intrinsics_of, run_call, write_call
from mvstride.models.inference_config import InferenceConfig
from tests.evaluation.support import write

LEFT, RIGHT = Thing("cup", (250, 500)), Thing("jug", (750, 500))
QUESTION = "Which is closer to the camera?\nA. cup [250, 500]\nB. jug [750, 500]"


def png(array):
    PIL.Image.fromarray(array).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def wall(left, right):
    return np.repeat(np.array([[left, right]], np.uint16), 32, axis=1).repeat(48, axis=0)


def comparison_questions(folder, count=8):
    """Two questions a scene. The cup is nearer in even scenes, and the jug in odd ones."""
    rows = []
    for number in range(count):
        scene, options = number // 2, ["cup [250, 500]", "jug [750, 500]"]
        write(folder / f"s{scene}/view.png", png(np.full((48, 64, 3), scene % 256, np.uint8)))
        write(folder / f"s{scene}/depth.png", png(wall(*[2000, 3000][:: -1 if scene % 2 else 1])))
        meta = {"scene": f"s{scene}", "depth": "depth.png", "number": number}
        rows.append(
            {
                "id": f"q{number}",
                "messages": [{"role": "user", "content": f"<image>{QUESTION}"}],
                "images": [f"s{scene}/view.png"],
                "solution": "AB"[scene % 2],
                "meta": meta | Comparison({"A": LEFT, "B": RIGHT}).as_meta(options),
            }
        )
    return write(folder / "test.jsonl", rows)


def untrained_folder(folder, mode):
    """Enough of a model's folder for all but loading it."""
    write(folder / "config.json", {"model_type": "qwen3_vl"})
    write(folder / "model.safetensors", str(folder).encode())
    InferenceConfig(mode=mode).save(folder)
    return folder


def scripted_reason(generator, records, provider, gate, **sampling):
    """Always drafts the cup, and suspects that draft in questions 2, 3 and 6 (rightly) and 0 (wrongly)."""
    for index, record in enumerate(records):
        comparison = comparison_of(record) or Comparison({"A": LEFT, "B": RIGHT})
        draft = next(letter for letter, thing in comparison.things.items() if thing.name == "cup")
        probability = {2: 0.9, 3: 0.8, 0: 0.7, 6: 0.6, 7: 0.4}.get(record.meta.get("number", 2), 0.1)
        generated = gate == "always" or (gate == "adaptive" and probability > 0.5)
        result, answer = None, draft
        if generated:
            (depth,) = provider.depths([record])
            result = run_call(write_call(comparison, False), depth, intrinsics_of(record, depth))
            answer = comparison.pick(result.values) if result.values else draft
        facts = {"draft": draft, "probability": probability, "generated": generated, "result": result}
        yield (
            index,
            [SimpleNamespace(text=f"<think></think><answer>{answer}</answer>", finished=True, **facts)],
        )
