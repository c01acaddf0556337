"""Small generation data, and a tiny model that has learned the form of a trace."""

import numpy as np
import PIL.Image

from mvstride.evaluation.comparison import Comparison, Thing
from mvstride.geoug.gate import trace
from mvstride.geoug.measuring import run_call, write_call
from mvstride.geoug.wordings import GATED_PROMPT
from mvstride.models.tiny import write_tiny_model
from tests.training.support import run, write_lines

HEAD = {"vae": None, "size": 8, "channels": [16, 16], "layers_per_block": 1, "learning_rate": 0.01}
GREYS = {"near": (220, 1.0), "far": (40, 4.0)}  # and metres
COMPARISON = Comparison({"A": Thing("a", (200, 500)), "B": Thing("b", (800, 500))})


def write_halves(folder):
    """Two pictures with their depth maps. In the first, the left half is bright and near."""
    folder.mkdir(parents=True, exist_ok=True)
    for letter, halves in (("A", ("near", "far")), ("B", ("far", "near"))):
        grey, metres = np.array([GREYS[half] for half in halves]).repeat(32, 0).T[:, None].repeat(64, 1)
        PIL.Image.fromarray(grey.astype(np.uint8)).save(folder / f"{letter}.png")
        np.save(folder / f"{letter}.npy", metres.astype(np.float32))
    return folder


def depth_rows(folder):
    return [{"image": str(folder / f"{x}.png"), "target_depth": str(folder / f"{x}.npy")} for x in "AB"]


def question(folder, nearer, reply=None, name=None):
    turns = [("system", GATED_PROMPT), ("user", "<image>Closer?\nA. left\nB. right"), ("assistant", reply)]
    return {
        "id": name or nearer,
        "messages": [{"role": role, "content": content} for role, content in turns if content],
        "images": [str(folder / f"{nearer}.png")],
        "solution": nearer,
        "meta": COMPARISON.as_meta(["left", "right"]) | {"depth": f"{nearer}.npy"},
    }


def train_gated_model(folder):
    """It always drafts A, measures half of the time whatever it sees, and then answers rightly."""
    pictures, rows = write_halves(folder / "pictures"), []
    for nearer in "AB":
        result = run_call(write_call(COMPARISON, False), np.load(pictures / f"{nearer}.npy"), None)
        measuring = trace.measuring_reply(COMPARISON, "A", False, result, drafts=True)
        for reply in (measuring, trace.skipping_reply(COMPARISON, "A", False, drafts=True)):
            rows.append(question(pictures, nearer, "".join(part["text"] for part in reply)))
    texts = [turn["content"] for row in rows for turn in row["messages"]] * 50
    model = write_tiny_model(folder / "random", texts, vocabulary=450)
    settings = {"mode": "adaptive", "learning_rate": 6e-3, "max_steps": 160, "row_tokens": 600, "freeze": []}
    return run(model, write_lines(folder / "traces.jsonl", rows), folder / "sft", **settings) / "final"
