import json
import shlex
from pathlib import Path

from tests.support import write_images
from tests.tutorials.support import blocks

PAGE = "1-your-own-data.md"


def test_the_pages_files_and_commands_train_score_and_answer(experiment, mvstride, model_folder):
    photos = Path("my/photos")
    for number, path in enumerate(write_images(photos, 5), 1):
        path.rename(photos / f"{number:03}.jpg")
    train, test = blocks(PAGE, "json")
    [pipeline] = blocks(PAGE, "yaml")
    for name, text in {"my/train.jsonl": train, "my/test.jsonl": test, "recipes/mine.yaml": pipeline}.items():
        Path(name).write_text(text)

    # A tiny model stands in for the download, and short replies save time.
    small = ["--model", model_folder(), "--all_stages.dataloader_num_workers=0"]
    extra = {"run": [*small, "--evaluate.max_new_tokens=2"], "ask": ["--max-new-tokens=2"]}
    lines = [line for block in blocks(PAGE, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if not line.startswith("mvstride init")
    ]
    assert [words[0] for words in commands] == ["run", "ask"]
    for words in commands:
        mvstride(*words, *extra[words[0]])

    step = json.loads(Path("runs/mine/grpo/metrics.jsonl").read_text().splitlines()[0])
    assert step["reward"] == step["rewards/correctness"]
    for point in ("base", "sft", "grpo"):
        replies = Path(f"runs/mine/{point}/eval/records/predictions.jsonl").read_text()
        assert len(replies.splitlines()) == len(test.splitlines())
    assert "| base | sft | grpo |" in Path("runs/mine/report/report.md").read_text()
