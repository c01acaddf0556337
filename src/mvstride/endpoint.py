"""A model behind an OpenAI-compatible chat API: an evaluation baseline, or a writer and judge of text."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import PIL.Image
from pydantic import Field, field_validator

from mvstride.errors import UserError
from mvstride.files import staged
from mvstride.settings import Settings

Turn = tuple[str, Sequence[str | bytes]]
"""A role and its parts: text as `str`, an encoded image as `bytes`."""


class Completion(NamedTuple):
    text: str
    finished: bool
    """False if the reply was cut off at the token limit."""


class Refusal(NamedTuple):
    """In place of a completion, where the server will not take this one request, such as a too long one."""

    cause: str
    text: str = ""
    finished: bool = True


class RequestError(UserError):
    """A request that failed for good. `index` is its conversation's."""

    def __init__(self, message: str, index: int, *, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.index, self.is_refusal = index, is_refusal


class Endpoint(Settings):
    """Where and how to ask. It holds no secret, so it can be stored.

    The key has a variable of its own, so that an OPENAI_API_KEY is never sent to another server by accident.
    `request` is laid over each request's body, and a null there removes a field.
    """

    url: str
    model: str
    key_variable: str = "MVSTRIDE_API_KEY"
    concurrency: int = Field(default=8, ge=1)
    retries: int = Field(default=5, ge=0)
    timeout: float = Field(default=300, gt=0)
    request: dict[str, Any] = Field(default_factory=dict)

    @field_validator("url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must look like http://localhost:8000/v1")
        if "@" in parts.netloc or parts.query:
            raise ValueError("must hold no password or query; put the key in MVSTRIDE_API_KEY")
        return url.rstrip("/")

    def complete(
        self,
        conversations: Iterable[Sequence[Turn]],
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int | None = None,
        cache: Path | None = None,
        or_fewer: bool = False,
        keep_going: bool = False,
    ) -> Iterator[tuple[int, Completion | Refusal]]:
        """Yield (index, reply) as replies arrive, in any order.

        Conversations are drawn only as they are needed. With a `cache` folder, a request that was answered
        before is not sent again. When a request fails for good, those under way are finished and kept first.
        With `or_fewer`, a refused request is sent once more without `max_tokens`, which may have been more
        than the server can give. With `keep_going`, a request that is refused for its content gives a
        `Refusal`, and the others go on.
        """
        fields = {"model": self.model, "max_tokens": max_tokens, "temperature": temperature, "seed": seed}
        fields = {key: value for key, value in (fields | self.request).items() if value is not None}
        bodies = enumerate(fields | {"messages": list(map(_message, turns))} for turns in conversations)
        running: dict[Future[Completion], tuple[int, Path | None]] = {}
        failure: BaseException | None = None
        with self._client() as client, ThreadPoolExecutor(self.concurrency) as pool:
            while True:
                drawn = [] if failure else list(islice(bodies, self.concurrency - len(running)))
                for index, body in drawn:
                    entry = cache / self._cache_name(body) if cache else None
                    if entry and entry.exists():
                        yield index, Completion(**json.loads(entry.read_bytes()))
                    else:
                        running[pool.submit(self._ask, client, index, body, or_fewer)] = index, entry
                if not drawn and not running:
                    break
                if drawn and len(running) < self.concurrency:
                    continue
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    index, entry = running.pop(future)
                    if error := future.exception():
                        if keep_going and isinstance(error, RequestError) and error.is_refusal:
                            yield index, Refusal(str(error))
                        else:
                            failure = failure or error
                        continue
                    if entry:
                        with staged(entry) as path:
                            path.write_text(json.dumps(future.result()._asdict()))
                    yield index, future.result()
        if failure:
            raise failure

    def _cache_name(self, body: dict[str, Any]) -> str:
        return hashlib.sha256(json.dumps([self.url, body], sort_keys=True).encode()).hexdigest() + ".json"

    def _client(self) -> Any:
        try:
            import openai
        except ImportError:
            raise UserError("an endpoint needs the openai package: install mvstride's 'llm' extra") from None
        key = self._key() or "none"
        return openai.OpenAI(base_url=self.url, api_key=key, max_retries=self.retries, timeout=self.timeout)

    def _key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def _ask(self, client: Any, index: int, body: dict[str, Any], or_fewer: bool) -> Completion:
        try:
            return self._send(client, index, body)
        except RequestError as error:
            if not (or_fewer and error.is_refusal and "max_tokens" in body):
                raise
        return self._send(client, index, {key: value for key, value in body.items() if key != "max_tokens"})

    def _send(self, client: Any, index: int, body: dict[str, Any]) -> Completion:
        import openai

        rest = {key: value for key, value in body.items() if key not in ("model", "messages")}
        try:
            reply = client.chat.completions.create(
                model=body["model"], messages=body["messages"], extra_body=rest
            )
        except (openai.OpenAIError, json.JSONDecodeError) as error:
            # Servers quote a key that they refuse.
            cause = str(error).replace(self._key(), "<key>") if self._key() else str(error)
            refused = isinstance(error, openai.AuthenticationError)
            hint = f" (the key is read from {self.key_variable})" if refused else ""
            is_refusal = getattr(error, "status_code", None) in (400, 413, 422)
            raise RequestError(f"{self.url}: {cause[:500]}{hint}", index, is_refusal=is_refusal) from None
        if not getattr(reply, "choices", None):
            raise UserError(f"{self.url} did not answer with a chat completion; does the address end in /v1?")
        return _completion(reply.choices[0])


def _completion(choice: Any) -> Completion:
    """Servers such as vLLM return a reasoning model's think block apart; it is put back before the answer."""
    text, finished = choice.message.content or "", choice.finish_reason != "length"
    thoughts = (getattr(choice.message, name, None) for name in ("reasoning_content", "reasoning"))
    if thought := next((thought for thought in thoughts if thought and isinstance(thought, str)), None):
        text = f"<think>{thought}" + (f"</think>{text}" if text or finished else "")
    return Completion(text, finished)


def _message(turn: Turn) -> dict[str, Any]:
    role, parts = turn
    if all(isinstance(part, str) for part in parts):  # Text-only servers refuse lists of parts.
        return {"role": role, "content": "".join(map(str, parts))}
    return {"role": role, "content": [_part(part) for part in parts]}


def _part(part: str | bytes) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_uri(part)}}


def data_uri(image: bytes) -> str:
    kind = PIL.Image.open(io.BytesIO(image)).get_format_mimetype()
    return f"data:{kind};base64,{base64.b64encode(image).decode()}"
