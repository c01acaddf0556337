import json
import random

import PIL.Image
import pytest


class Folder:
    """A data folder with three pictures: a.png, b.png and c.jpg."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        for seed, name in enumerate(["a.png", "b.png", "c.jpg"]):
            self.picture(name, seed)

    def picture(self, name, seed, size=(80, 48)):
        pixels = random.Random(seed).randbytes(3 * size[0] * size[1])
        PIL.Image.frombytes("RGB", size, pixels).save(self.path / name)

    def text(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return self.path / name

    def write(self, name, rows):
        """Rows in the format that the name's ending stands for."""
        if name.endswith(".parquet"):
            import pyarrow as pa
            import pyarrow.parquet as pq

            columns = dict.fromkeys(key for row in rows for key in row)
            pq.write_table(
                pa.table({key: [row.get(key) for row in rows] for key in columns}), self.path / name
            )
            return self.path / name
        if name.endswith(".json"):
            return self.text(name, json.dumps(rows, indent=1))
        return self.text(name, "".join(json.dumps(row) + "\n" for row in rows))

    def mixture(self, *sources, name="mix.yaml"):
        return self.text(name, json.dumps({"sources": sources}))

    @staticmethod
    def row(name="q", images=("a.png",), question="Where?", reply="Left.", **columns):
        turns = [{"role": "user", "content": "<image>" * len(images) + question}]
        turns += [{"role": "assistant", "content": reply}] * (reply is not None)
        return {"id": name, "messages": turns, "images": list(images), **columns}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path.resolve() / "mes données [1]")
