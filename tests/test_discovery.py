"""What happens before the clock starts."""

import socket
from pathlib import Path

import pytest
from support import cli, rows, run
from support.mock_server import HANG
from support.responses import stream, whole

import infermeter
from infermeter import InfermeterError
from infermeter.wire import contact
from infermeter.wire.url import ServerUrl


@pytest.mark.parametrize(
    ("written", "origin", "bases", "api"),
    [
        ("localhost:8000", "http://localhost:8000", ("/v1",), None),
        ("127.0.0.1", "http://127.0.0.1", ("/v1",), None),
        ("api.example.com", "https://api.example.com", ("/v1",), None),
        ("http://[::1]:8/v1/", "http://[::1]:8", ("/v1",), None),
        ("http://h/v1/models", "http://h", ("/v1",), None),
        ("https://h:443/v1beta/openai", "https://h", ("/v1beta/openai",), None),
        ("http://h/llm", "http://h", ("/llm", "/llm/v1"), None),
        ("h:1/x/v1/chat/completions", "http://h:1", ("/x/v1",), "chat"),
        ("h:1/v1/completions", "http://h:1", ("/v1",), "completions"),
    ],
)
def test_url_forms(written, origin, bases, api):
    url = ServerUrl.parse(written)
    assert (url.origin, url.bases("/v1"), url.api) == (origin, bases, api)


@pytest.mark.parametrize(
    "written",
    [
        *["http://", "ftp://h", "h:port", "a b", "http://[::1", "http://me:SECRET@h:99999"],
        *[f"{scheme}me:SECRET{mark}SECRET@h" for scheme in ("", "http://") for mark in "/#?"],
    ],
)
def test_bad_urls(written):
    with pytest.raises(InfermeterError, match="--url") as caught:
        ServerUrl.parse(written)
    assert "SECRET" not in str(caught.value)


def could_not_run(*args):
    done = cli("run", "--out", "out", *args)
    assert done.returncode == 2 and not Path("out").exists()
    return done.stderr


def test_no_server():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "Connection refused" in could_not_run("--url", f"127.0.0.1:{unused.getsockname()[1]}")


def test_a_wrong_model_gets_the_list_and_no_load(mock):
    server = mock(models=["llama-8b", "qwen-7b"])
    message = could_not_run("--url", server.url, "--model", "lama-8b")
    assert "Did you mean 'llama-8b'" in message and "llama-8b, qwen-7b" in message
    assert "choose with --model: llama-8b, qwen-7b" in could_not_run("--url", server.url)
    assert not server.posts
    assert run(server, model="other", check_model=False).summary["model"] == "other"


@pytest.mark.parametrize("list_is_public", [False, True])
def test_a_wrong_key(mock, list_is_public):
    refusal = [whole({"error": {"message": "bad key sk-wrong-key"}}, 401)]
    server = mock(refusal, models=["m"] if list_is_public else lambda request: refusal)
    message = could_not_run("--url", server.url, "--api-key", "sk-wrong-key", "--requests", 1000)
    assert "HTTP 401: bad key REDACTED. Check the API key, which came from --api-key" in message
    assert len(server.posts) <= 2
    assert "No API key was sent" in could_not_run("--url", server.url)


def test_a_server_without_a_list_needs_a_name_and_then_works(mock):
    server = mock(models=lambda request: [whole(b"nope", 404)])
    assert "name the model with --model" in could_not_run("--url", server.url)
    assert run(server, model="m").summary["requests"]["ok"] == 1


def test_a_wrong_route_ends_at_the_first_answer(mock):
    server = mock([whole({"detail": "Not Found"}, 404)])
    assert "HTTP 404: Not Found. Check --url, --api and --model" in could_not_run("--url", server.url)


@pytest.mark.parametrize("said", ["Server is pinned to 'mock'; requested 'x'.", "The model `x` does not exist."])
def test_a_wrong_model_that_shows_only_in_a_400_gets_the_list(mock, said):
    server = mock([whole({"detail": said}, 400)])
    assert "The server lists: mock" in could_not_run("--url", server.url, "--model", "x", "--no-check-model")


def test_a_first_prompt_that_is_moderated_does_not_end_the_run(mock):
    server = mock(lambda request: stream() if request.number else [whole({"error": "Your input was flagged"}, 403)])
    assert run(server, requests=3).summary["requests"]["ok"] == 2


@pytest.mark.parametrize(
    "options", [{"url": "h:1?key=REDACTED"}, {"url": "REDACTED@h:1"}, {"extra_body": {"api_key": "REDACTED"}}]
)
def test_a_redacted_secret_is_never_sent(mock, options):
    with pytest.raises(InfermeterError, match="Replace REDACTED"):
        infermeter.run(**{"url": mock().url} | options)


def test_a_secret_is_removed_when_cut_short_escaped_or_in_an_odd_header(mock):
    key = "sk-SECRET/0123456789"
    echoes = ["x" * 1988 + key, key.replace("/", "\\/"), key.replace("/", "%2F"), "SECRETodd"]
    server = mock(lambda request: [whole(echoes[request.number].encode(), 500)])
    messages = [row["error_message"] for row in rows(run(server, requests=4, api_key=key, header="X-T: SECRETodd"))]
    assert [message.lstrip("x") for message in messages] == ["REDACTED"] * 4


def test_a_silent_server(mock, monkeypatch):
    monkeypatch.setattr(contact, "_PATIENCE_S", 0.2)
    with pytest.raises(InfermeterError, match="gave no HTTP response"):
        run(mock(models=lambda request: [HANG]))


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["headers", "body"])
def test_a_server_that_drips_its_answer_is_given_up(mock, monkeypatch, start):
    monkeypatch.setattr(contact, "_PATIENCE_S", 0.5)
    with pytest.raises(InfermeterError, match="gave no HTTP response"):
        run(mock(models=lambda request: [start, *[0.05, b"0"] * 2000, HANG]))


def test_a_prefix_is_tried_with_and_without_v1(mock):
    listing = whole({"data": [{"id": "m"}]})
    server = mock(models=lambda request: [listing if request.path == "/llm/v1/models" else whole(b"", 404)])
    run(f"{server.url}/llm")
    assert server.posts[0].path == "/llm/v1/chat/completions"


def test_secrets_reach_the_server_and_nothing_else(mock, monkeypatch):
    monkeypatch.setenv("INFERMETER_API_KEY", "SECRET-in-env")
    server = mock(
        lambda request: [whole({"error": f"{request.path} {request.headers} {request.body['api_key']}"}, 500)]
    )
    done = cli(
        "run", "--url", f"{server.url}/v1?key=SECRET-in-url", "--header", "X-Auth: Token SECRET-in-header",
        "--header", "X-Odd-Name: SECRET-in-odd-header", "--extra-body", '{"api_key": "SECRET-in-body"}',
        "--requests", 1, "--out", "out",
    )  # fmt: skip
    [request] = server.posts
    assert request.headers["authorization"] == "Bearer SECRET-in-env" and request.path.endswith("?key=SECRET-in-url")
    assert "SECRET-in" not in done.stdout + done.stderr + cli("export", "out").stdout
    assert not any(b"SECRET-in" in file.read_bytes() for file in Path("out").iterdir())
