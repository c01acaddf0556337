"""Small files in the benchmarks' layouts, and a backend that can see."""

import base64
import csv
import io
import json

import av
import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import save_file

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255), "white": (255, 255, 255)}


def picture(colour="white", size=(40, 20)):
    PIL.Image.new("RGB", size, COLOURS[colour]).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def clip(path, frames=40):
    """A video of under two seconds whose frame n is grey, with the level 6n."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"qp": "0"})
        stream.width, stream.height = 64, 32
        for number in range(frames):
            pixels = np.full((32, 64, 3), 6 * number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def encoded(colour="white"):
    return base64.b64encode(picture(colour)).decode()


def write(path, content):
    """Bytes as they are; rows in the format that the path's suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        save_file({"stand-in": np.frombuffer(content, np.uint8)}, path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(content), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(content))
    elif path.suffix == ".tsv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, {key: None for row in content for key in row}, delimiter="\t")
            writer.writeheader()
            writer.writerows(content)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in content))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def colour_questions(folder, count=12):
    """Records that ask for the colour of a scene's two images. Levels alternate between 1 and 3."""
    names, rows = list(COLOURS), []
    options = "".join(f"\n{letter}. {name}" for letter, name in zip("ABCD", names, strict=True))
    for number in range(count):
        colour = names[number // 2 % 4]
        views = [f"{colour}/{width}.png" for width in (40, 44)]
        for view, width in zip(views, (40, 44), strict=True):
            write(folder / view, picture(colour, (width, 20)))
        rows.append(
            {
                "id": f"q{number}",
                "messages": [{"role": "user", "content": f"<image><image>Colour {number}?{options}"}],
                "images": views,
                "solution": "ABCD"[names.index(colour)],
                "meta": {"level": 1 + number % 2 * 2, "task": "colour", "scene": colour, "options": names},
            }
        )
    return write(folder / "test.jsonl", rows)


def shown(body):
    """The pictures in a chat request."""
    parts = body["messages"][-1]["content"]
    urls = [part["image_url"]["url"] for part in parts if isinstance(part, dict) and "image_url" in part]
    return [PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def asked(body):
    parts = body["messages"][-1]["content"]
    return parts if isinstance(parts, str) else "".join(part.get("text", "") for part in parts)


def name_the_colour(body):
    pictures = shown(body)
    pixel = pictures and tuple(255 * (value > 127) for value in pictures[0].getpixel((0, 0)))
    return next((name for name, value in COLOURS.items() if value == pixel), "I see nothing.")
