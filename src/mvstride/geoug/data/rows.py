"""What every row about a scene shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Origin:
    """A scene, with its `folder` as seen from the data files."""

    name: str
    source: str
    split: str
    folder: str

    def path(self, file: str) -> str:
        return f"{self.folder}/{file}"

    def row(self, id: str, task: str, views: Sequence[int], image: str, text: str) -> Row:
        """A request about one image. Training checks it for leaks by its scene and split."""
        return {
            "id": f"{self.name}/{id}",
            "messages": [{"role": "user", "content": f"<image>{text}"}],
            "images": [self.path(image)],
            "meta": {
                "task": task,
                "scene": self.name,
                "source": self.source,
                "split": "test" if self.split == "test" else "train",
                "views": list(views),
            },
        }
