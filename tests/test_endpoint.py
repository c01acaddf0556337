import base64
import io
import threading

import PIL.Image
import pytest

from mvstride.endpoint import Completion, Endpoint
from mvstride.errors import UserError
from mvstride.settings import validate
from tests.chat_server import chat_server


def ask(server, texts, cache=None, **settings):
    endpoint = Endpoint(url=server.url, model="m", **settings)
    return endpoint.complete(([("user", [text])] for text in texts), max_tokens=5, cache=cache)


def shout(body):
    return body["messages"][-1]["content"].upper()


def test_replies_carry_their_index_and_say_whether_they_were_cut_off():
    with chat_server(shout) as server:
        replies = dict(ask(server, ["a", "b...", "c"], concurrency=2))
    assert replies == {0: ("A", True), 1: ("B...", False), 2: ("C", True)}


def test_requests_overlap():
    all_here = threading.Barrier(3, timeout=20)
    with chat_server(lambda body: str(all_here.wait())) as server:
        assert len(list(ask(server, "abcdef", concurrency=3, retries=0))) == 6


def test_images_go_as_data_uris_in_their_place():
    PIL.Image.new("RGB", (2, 2)).save(buffer := io.BytesIO(), "JPEG")
    with chat_server(lambda body: "ok") as server:
        list(
            Endpoint(url=server.url, model="m").complete(
                [[("user", [buffer.getvalue(), "Hi"])]], max_tokens=5
            )
        )
    assert server.bodies[0]["messages"][0]["content"] == [
        {
            "type": "image_url",
            "image_url": {"url": "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()},
        },
        {"type": "text", "text": "Hi"},
    ]


def test_a_busy_server_is_asked_again():
    answers = iter([429, 503, "ok"])
    with chat_server(lambda body: next(answers)) as server:
        assert list(ask(server, ["a"])) == [(0, Completion("ok", True))]


def test_work_resumes_after_a_failure_without_paying_twice(tmp_path):
    broken = {"C"}
    with chat_server(lambda body: 400 if shout(body) in broken else shout(body)) as server:
        with pytest.raises(UserError, match="400"):
            list(ask(server, "abcd", tmp_path, concurrency=1))
        broken.clear()
        assert [reply.text for _, reply in sorted(ask(server, "abcd", tmp_path))] == list("ABCD")
        assert sorted(map(shout, server.bodies)) == list("ABCCD")
        list(ask(server, "a", tmp_path, request={"top_p": 0.5}))
        assert len(server.bodies) == 6


def test_request_fields_can_be_replaced():
    with chat_server(shout) as server:
        list(ask(server, "a", request={"max_tokens": None, "max_completion_tokens": 9}))
    assert server.bodies[0].keys() == {"model", "messages", "temperature", "max_completion_tokens"}


def test_the_key_is_sent_but_never_shown_or_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("MVSTRIDE_API_KEY", "made-up-key")
    with (
        chat_server(lambda body: 401 if shout(body) == "B" else "ok") as server,
        pytest.raises(UserError, match="MVSTRIDE_API_KEY") as caught,
    ):
        list(ask(server, "ab", tmp_path))
    assert set(server.keys) == {"Bearer made-up-key"}
    (entry,) = tmp_path.iterdir()
    assert "made-up-key" not in str(caught.value) + entry.read_text()


def test_an_openai_key_does_not_go_to_another_server(monkeypatch):
    monkeypatch.delenv("MVSTRIDE_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    with chat_server(shout) as server:
        list(ask(server, "a"))
    assert server.keys == ["Bearer none"]


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "http://me:made-up@localhost/v1", "http://localhost?k=made-up"]
)
def test_an_address_that_is_missing_or_holds_a_secret_is_refused(url):
    with pytest.raises(UserError, match="url: must") as caught:
        validate(Endpoint, {"url": url, "model": "m"}, "endpoint")
    assert "made-up" not in str(caught.value)
