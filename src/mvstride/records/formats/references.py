"""The ways that a row names an image or a video: a path, bytes, base64, a URL, or a mapping of one."""

import base64
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mvstride.errors import UserError
from mvstride.records.cache_folder import cache_folder, locked, writing
from mvstride.records.limits import MAX_DOWNLOAD_SECONDS, MAX_FRAMES, MAX_IMAGE_BYTES
from mvstride.records.media.io import digest_of
from mvstride.records.record import Image, Video

MEDIA_KEYS = ("bytes", "base64", "image", "video", "image_url", "video_url", "url", "path")
_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]{1,15})://")
BASE64_SIGNATURE = re.compile(r"(?:/9j/|iVBORw0KGgo|UklGR|R0lGOD)[A-Za-z0-9+/\r\n]{40}")


def unwrap(value: Any) -> Any:
    """What `{"bytes": ..., "path": ...}`, `{"url": ...}` or a typed content part holds; None if nothing."""
    while isinstance(value, dict):
        key = next((key for key in MEDIA_KEYS if value.get(key)), None)
        value = value[key] if key else None
        if key in ("bytes", "base64") and isinstance(value, str):
            return _from_base64(value)
    return value


def _from_base64(text: str) -> bytes:
    try:
        return base64.b64decode(text + "==")
    except ValueError as error:
        raise UserError(f"embedded media is not valid base64: {error}") from None


def _stored(name: str, content: Callable[[], bytes]) -> str:
    path = cache_folder("media") / name
    if not path.exists():
        with locked(path):
            if not path.exists():
                with writing(path) as partial:
                    partial.write_bytes(content())
    return str(path)


class FetchError(UserError):
    """A download that failed, and may succeed when the data is next checked."""


def _shown(url: str) -> str:
    """`url` without the password or signed query that would otherwise reach logs."""
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0])


def _download(url: str) -> bytes:
    import http.client
    import urllib.request

    opener = urllib.request.OpenerDirector()  # HTTP only, redirects included
    for name in ("Proxy", "HTTP", "HTTPS", "HTTPRedirect", "HTTPDefaultError", "Unknown"):
        opener.add_handler(getattr(urllib.request, f"{name}Handler")())
    opener.add_handler(urllib.request.HTTPErrorProcessor())
    content, deadline = bytearray(), time.monotonic() + MAX_DOWNLOAD_SECONDS
    try:
        with opener.open(url, timeout=30) as response:
            while block := response.read1(1 << 20):
                content += block
                if len(content) > MAX_IMAGE_BYTES or time.monotonic() > deadline:
                    limits = f"{MAX_IMAGE_BYTES >> 20} MiB or {MAX_DOWNLOAD_SECONDS} s"
                    raise UserError(f"{_shown(url)} takes more than the limit of {limits}")
            if response.length:
                raise FetchError(f"cannot fetch {_shown(url)}: the reply was cut short")
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error if isinstance(error, OSError) else "not a valid URL or reply"
        raise FetchError(f"cannot fetch {_shown(url)}: {cause}") from None
    return bytes(content)


@dataclass(frozen=True)
class MediaResolver:
    """Turns a row's values into `Image` and `Video`. Relative paths start at `root`, an absolute folder.

    With `allow_urls`, each URL is downloaded into the cache once. Nothing else is opened here.
    """

    root: Path
    allow_urls: bool = False

    def _source(self, value: Any, kind: str) -> str | bytes:
        if isinstance(value, bytes):
            return value
        if not isinstance(value, str) or not value:
            raise UserError(f"{kind} must be a path, bytes or a data URI, not {repr(value)[:60]}")
        if value.startswith("data:"):
            return _from_base64(value.partition(",")[2])
        if BASE64_SIGNATURE.match(value):
            return _from_base64(value)
        if scheme := _SCHEME.match(value):
            if scheme[1] == "file":
                # Some tools escape the path, and some do not.
                written = str(self.root / value[scheme.end() :])
                return unquote(written) if "%" in written and not Path(written).exists() else written
            if scheme[1].lower() not in ("http", "https"):
                raise UserError(f"{_shown(value)}: only http and https URLs can be fetched")
            if not self.allow_urls:
                raise UserError(f"{_shown(value)} is a URL; download it, or set allow_urls: true")
            return _stored(digest_of(value.encode()), lambda: _download(value))
        value = value.replace("\\", "/")
        return value if value.startswith("/") else f"{self.root}/{value}"

    def image(self, value: Any) -> Image:
        return Image(self._source(unwrap(value), "an image"))

    def video(self, value: Any) -> Video:
        value = unwrap(value)
        if isinstance(value, list):
            if not 0 < len(value) <= MAX_FRAMES:
                raise UserError(f"a video lists {len(value)} frames; the limits are 1 and {MAX_FRAMES}")
            return Video(tuple(map(self.image, value)))
        source = self._source(value, "a video")
        return Video(source if isinstance(source, str) else _stored(digest_of(source), lambda: source))
