import io
import os
import struct
import zlib

import av
import numpy as np
import PIL.Image
import pytest

from mvstride.errors import UserError
from mvstride.records import Image, Marker, Message, Record, Video
from mvstride.records.media.loading import load_frames, load_image, probe


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def probed(part):
    return probe(Record("x", (Message("user", (part,)),))).media[0]


def write_clip(path, rotation=0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=10)
        stream.width, stream.height = 64, 48
        if rotation:
            stream.set_display_rotation(rotation)
        for pixels in np.random.default_rng(0).integers(0, 256, (25, 48, 64, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return path


def palette(**info):
    picture = PIL.Image.new("P", (4, 4), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return encoded(picture, **info)


@pytest.mark.parametrize(
    ("content", "colour"),
    [
        (palette(), (10, 20, 30)),
        (palette(transparency=1), (255, 255, 255)),
        (encoded(PIL.Image.new("RGBA", (4, 4), (0, 0, 0, 0))), (255, 255, 255)),
        (encoded(PIL.Image.new("RGBA", (4, 4), (255, 0, 0, 128))), (255, 127, 127)),
        (encoded(PIL.Image.new("LA", (4, 4), (0, 0))), (255, 255, 255)),
        (encoded(PIL.Image.new("L", (4, 4), 90)), (90, 90, 90)),
        (encoded(PIL.Image.new("1", (4, 4), 1)), (255, 255, 255)),
        (encoded(PIL.Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "JPEG"), (255, 0, 0)),
        (encoded(PIL.Image.new("I;16", (4, 4), 128 * 257)), (128, 128, 128)),
        (encoded(PIL.Image.new("I;16B", (4, 4), 128 * 257), "TIFF"), (128, 128, 128)),
        (encoded(PIL.Image.new("I;16", (4, 4), 128 * 257), "PPM"), (128, 128, 128)),
        (encoded(PIL.Image.new("F", (4, 4), 0.2), "TIFF"), (51, 51, 51)),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_every_common_mode_becomes_the_colour_that_a_viewer_shows(content, colour):
    picture = load_image(probed(Image(content)))
    assert (picture.mode, picture.size, picture.getpixel((1, 1))) == ("RGB", (4, 4), colour)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize(("orientation", "size", "corner"), [(6, (32, 64), (28, 3)), (3, (64, 32), (60, 28))])
def test_exif_orientation_is_applied_once_and_the_size_agrees(kind, orientation, size, corner):
    picture, exif = PIL.Image.new("RGB", (64, 32)), PIL.Image.Exif()
    picture.paste("white", (0, 0, 16, 16))
    exif[0x0112] = orientation
    image = probed(Image(encoded(picture, kind, exif=exif)))
    assert image.size == load_image(image).size == size
    assert min(load_image(image).getpixel(corner)) > 200


def test_markers_are_drawn_in_thousandths_of_the_upright_picture():
    markers = (Marker((250, 500), "red"), Marker((1000, 1000, 500, 200), "blue", "object0"))
    picture = load_image(Image(encoded(PIL.Image.new("L", (400, 200))), markers))
    assert picture.getpixel((100, 100)) == (255, 0, 0)
    assert picture.getpixel((200, 150)) == picture.getpixel((399, 150)) == (0, 0, 255)
    assert picture.getpixel((300, 150)) == (0, 0, 0)
    assert picture.crop((204, 43, 260, 60)).getbbox()


def test_the_digest_follows_content_and_probing_twice_changes_nothing(folder):
    path = folder.path / "a.png"
    first = probed(Image(str(path)))
    assert probed(first) == first
    assert probed(Image(path.read_bytes())).digest == first.digest
    folder.picture("a.png", seed=9)
    assert probed(Image(str(path))).digest != first.digest
    with pytest.raises(UserError, match="changed since the data was checked"):
        load_image(first)


@pytest.mark.parametrize("name", ["a.png", "c.jpg"])
def test_a_truncated_image_is_caught_by_probing(folder, name):
    path = folder.text(name, (folder.path / name).read_bytes()[:-300])
    with pytest.raises(UserError, match=f"{name}.*truncated"):
        probed(Image(str(path)))


@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(side):
    small = encoded(PIL.Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + small[24:29]
    with pytest.raises(UserError, match="limit of 80,000,000 pixels"):
        probed(Image(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]))


def test_what_is_no_picture_is_named(folder):
    os.mkfifo(folder.path / "pipe.png")
    folder.text("page.png", "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n")
    folder.text("depth.tif", encoded(PIL.Image.new("F", (2, 2), 7.5), "TIFF"))
    causes = {
        "pipe.png": "not a file",
        "page.png": "known format",
        "depth.tif": "outside 0-1",
        "no": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            probed(Image(str(folder.path / name)))


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.avi"])
def test_a_video_has_its_frame_count_and_rate(folder, name):
    video = probed(Video(str(write_clip(folder.path / name))))
    assert (video.size, video.frame_count, video.fps) == ((64, 48), 25, 10.0)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("a.mp4", "bframes=3"), ("b.mkv", "open-gop=1"), ("c.mp4", "intra-refresh=1"), ("d.avi", "bframes=0")],
)
def test_chosen_frames_are_those_of_decoding_the_whole_video(folder, name, settings):
    scene = np.random.default_rng(0).integers(0, 256, (6, 24, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path := str(folder.path / name), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"x264-params": f"keyint=12:{settings}"})
        stream.width, stream.height = 64, 48
        for shift in range(90):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene[:, shift : shift + 64].copy())))
        container.mux(stream.encode())
    with av.open(path) as container:
        whole = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    video = probed(Video(path))
    for indices in ([0, 11, 12, 13, 47, 47, 89], *([index] for index in range(20, 40))):
        assert np.array_equal(load_frames(video, indices), [whole[index] for index in indices])


def test_a_phone_video_has_its_upright_size(folder):
    assert probed(Video(str(write_clip(folder.path / "clip.mp4", rotation=90)))).size == (48, 64)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("b.mp4", {"movflags": "faststart"}), ("c.mkv", {}), ("d.avi", {})]
)
def test_a_truncated_video_is_caught_by_probing(folder, name, options):
    content = write_clip(folder.path / name, **options).read_bytes()
    with pytest.raises(UserError, match=name):
        probed(Video(str(folder.text(name, content[: len(content) // 2]))))


def test_a_playlist_cannot_make_the_reader_open_other_files(folder):
    write_clip(folder.path / "clip.mp4")
    with pytest.raises(UserError, match="cannot be read"):
        probed(Video(str(folder.text("list.mp4", "ffconcat version 1.0\nfile clip.mp4\n"))))


def test_a_frame_list_is_identified_by_its_frames_in_order(folder):
    a, b = (Image(str(folder.path / name)) for name in ("a.png", "b.png"))
    video = probed(Video((a, b)))
    assert (video.size, video.frame_count, video.source) == ((80, 48), 2, (probed(a), probed(b)))
    assert video.digest != probed(Video((b, a))).digest
    folder.picture("b.png", 0, (40, 40))
    with pytest.raises(UserError, match="one size"):
        probed(Video((a, b)))
