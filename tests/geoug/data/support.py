import json

EVEN = {"test": 0.4, "stage1": 1, "stage2": 1, "stage3": 1}


def rows(folder, *names):
    return [
        json.loads(line) for name in names for line in (folder / f"{name}.jsonl").read_text().splitlines()
    ]


def asked(row):
    return next(turn["content"] for turn in row["messages"] if turn["role"] == "user").removeprefix("<image>")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
